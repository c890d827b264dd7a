# PA-EWC's figures, for CLIPSeg on the whole data sets. Its cxr task is CheXlocalize.
table_3: # Dice, forgetting, hours on two A100s, millions of parameters
  individual: [78.5, 0.0, 12.4, 150.0]
  sequential: [62.3, 35.7, 8.1, 150.0]
  ewc: [65.48, 28.34, 8.5, 150.0]
  lwf: [67.2, 26.8, 8.9, 150.0]
  packnet: [68.92, 24.71, 9.2, 150.0]
  progressive: [71.23, 22.15, 15.3, 375.0]
  derpp: [71.58, 22.43, 9.8, 155.0]
  lora: [69.5, 24.3, 6.8, 152.5]
  clip_adapter: [70.1, 23.7, 6.9, 151.8]
  zscl: [73.02, 20.87, 9.1, 150.0]
  moe_adapters: [72.84, 21.34, 9.4, 165.3]
  pa_ewc: [75.34, 18.42, 8.7, 155.0]
table_4: # Forgetting
  tasks: [camus, busi, isic, kvasir, cxr]
  orders:
    kvasir>isic>cxr>busi>camus:
      sequential: [21.45, 25.96, 12.14, 33.83, 46.93]
      pa_ewc: [21.80, 25.56, 11.23, 26.90, 43.77]
    cxr>camus>busi>isic>kvasir:
      sequential: [45.89, 29.78, 8.02, 18.34, 37.92]
      pa_ewc: [40.26, 27.02, 8.26, 15.59, 22.65]
    camus>kvasir>cxr>busi>isic:
      sequential: [58.74, 25.67, 7.37, 24.12, 26.95]
      pa_ewc: [50.30, 22.00, 7.46, 20.90, 23.02]
    isic>camus>kvasir>cxr>busi:
      sequential: [47.56, 20.62, 12.18, 23.45, 49.32]
      pa_ewc: [31.50, 22.47, 9.52, 19.92, 31.74]
    cxr>kvasir>camus>isic>busi:
      sequential: [32.69, 21.97, 8.37, 21.08, 41.42]
      pa_ewc: [32.69, 19.90, 8.57, 19.61, 31.78]
table_5: # Final Dice on kvasir>isic>cxr>busi>camus, in that order
  individual: [89.51, 92.12, 59.56, 64.32, 88.85]
  sequential: [67.36, 88.28, 52.48, 69.06, 80.38]
  ewc: [59.31, 83.67, 33.85, 68.47, 82.11]
  self_adaptive_ewc: [70.94, 89.15, 43.71, 69.18, 81.63]
  pa_ewc: [73.42, 88.93, 56.78, 71.92, 78.64]
figure_2: {sequential: 15.2, adaptive: 10.6, basic: 14.6, comprehensive: 14.0} # Forgetting
