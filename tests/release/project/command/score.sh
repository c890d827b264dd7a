echo "{\"accuracy\": $(cat "$1/total")}" > "$3/scores.json"
