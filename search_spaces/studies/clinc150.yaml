description: CLINC150's intents in ten steps of 15, with a linear head on a frozen MiniLM.
problem: classification
data: {path: data_full.json, published: true} # From github.com/clinc/oos-eval, in its folder data
increment: 15
orders: balanced:40+sample:6 # The sample shares its seeds, to tell the order from the noise.
seeds: [43, 44]
methods: [sequential, lwf, replay, derpp, nearest_mean]
model: {encoder: sentence-transformers/all-MiniLM-L6-v2, hidden: []}
train: {epochs: 1, batch_size: 50, lr: 0.01, weight_decay: 0}
buffer: 300
# Each is the best of six rates, by final validation accuracy on one order that no design holds.
sequential: {lr_scale: 30}
lwf: {lr_scale: 30}
replay: {lr_scale: 0.1}
derpp: {lr_scale: 0.1}
# Listed, so that the study can be sent to a cluster from a machine that lacks the data.
classes: [accept_reservations, account_blocked, alarm, application_status, apr, are_you_a_bot,
  balance, bill_balance, bill_due, book_flight, book_hotel, calculator, calendar, calendar_update,
  calories, cancel, cancel_reservation, car_rental, card_declined, carry_on, change_accent,
  change_ai_name, change_language, change_speed, change_user_name, change_volume,
  confirm_reservation, cook_time, credit_limit, credit_limit_change, credit_score, current_location,
  damaged_card, date, definition, direct_deposit, directions, distance, do_you_have_pets,
  exchange_rate, expiration_date, find_phone, flight_status, flip_coin, food_last, freeze_account,
  fun_fact, gas, gas_type, goodbye, greeting, how_busy, how_old_are_you, improve_credit_score,
  income, ingredient_substitution, ingredients_list, insurance, insurance_change, interest_rate,
  international_fees, international_visa, jump_start, last_maintenance, lost_luggage, make_call,
  maybe, meal_suggestion, meaning_of_life, measurement_conversion, meeting_schedule, min_payment,
  mpg, new_card, next_holiday, next_song, no, nutrition_info, oil_change_how, oil_change_when,
  order, order_checks, order_status, pay_bill, payday, pin_change, play_music, plug_type,
  pto_balance, pto_request, pto_request_status, pto_used, recipe, redeem_rewards, reminder,
  reminder_update, repeat, replacement_card_duration, report_fraud, report_lost_card,
  reset_settings, restaurant_reservation, restaurant_reviews, restaurant_suggestion,
  rewards_balance, roll_dice, rollover_401k, routing, schedule_maintenance, schedule_meeting,
  share_location, shopping_list, shopping_list_update, smart_home, spelling, spending_history,
  sync_device, taxes, tell_joke, text, thank_you, time, timer, timezone, tire_change, tire_pressure,
  todo_list, todo_list_update, traffic, transactions, transfer, translate, travel_alert,
  travel_notification, travel_suggestion, uber, update_playlist, user_name, vaccines, w2, weather,
  what_are_your_hobbies, what_can_i_ask_you, what_is_your_name, what_song, where_are_you_from,
  whisper_mode, who_do_you_work_for, who_made_you, yes]
