#!/usr/bin/env bash
# What `ray up` runs on each machine: `install`, then `head` or `worker` with Ray's own options.
# `ray down` runs `stop` on the head.
set -euo pipefail
root=~/.task-order-sweep

fail() {
  echo "error: $(hostname): $*" >&2
  exit 1
}

install() {
  [[ $SHARED == s3://* || ($SHARED == /* && -w $SHARED) ]] ||
    fail "SHARED=$SHARED must be an S3 URL, or the full path of a folder that you can write to here"
  chmod 700 "$root"
  local environment=${ENVIRONMENT:-new} pins=/dev/null extras= same=^ray==
  if [[ $environment == new ]]; then
    environment=$root/venv
    pins=$root/source/constraints.txt extras=,models same=.
    [[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
  fi
  local pip=("$environment/bin/python" -m pip --quiet)
  [[ -x ${pip[0]} ]] || fail "ENVIRONMENT=$environment has no bin/python"
  # The head comes first, and records its versions in a folder that Ray copies on to the workers.
  # In a user's own environment only Ray's must be the same. New requirements are resolved afresh.
  local versions=$root/source/cluster/versions.txt heading
  heading="# ${environment#"$HOME"} $(cat "$root"/source/{pyproject.toml,constraints.txt} | sha256sum)"
  if grep -qsxF "$heading" "$versions"; then pins=$versions; fi

  # With a shared home folder, another machine may have installed this code, and be running it.
  local stamp=$environment/.task-order-sweep
  digest() { find "$root/source" -type f -exec sha256sum {} + | sort | sha256sum; }
  has_faiss_gpu() { "${pip[@]}" show faiss-gpu 2>/dev/null; }
  if [[ ! -f $stamp || $(<"$stamp") != "$(digest)" || $pins != "$versions" ]]; then
    # The two faiss packages own the same files, so the one must go before the other comes.
    if has_faiss_gpu; then "${pip[@]}" uninstall --yes faiss-gpu faiss-cpu; fi
    "${pip[@]}" install --constraint "$pins" "$root/source[cluster$extras]"
    if [[ $pins != "$versions" ]]; then
      # Less a build's tag, such as +cu126, which the package index does not have.
      { echo "$heading" && "${pip[0]}" -m pip list --format=freeze --exclude task-order-sweep |
        grep "$same" | cut -d+ -f1; } >"$root/new"
      mv "$root/new" "$versions"
    fi
    digest >"$stamp"
  fi
  # faiss-gpu depends on CUDA 12's libraries, which pip would put in place of torch's or beside
  # them. So it comes without them, and only where torch has brought CUDA 12 itself.
  if [[ ${GPUS:-all} != none ]] && nvidia-smi --list-gpus &>/dev/null && ! has_faiss_gpu &&
    "${pip[@]}" show nvidia-cublas-cu12 2>/dev/null; then
    "${pip[@]}" uninstall --yes faiss-cpu
    local works="import torch, faiss; faiss.StandardGpuResources()"
    if ! { "${pip[@]}" install --no-deps faiss-gpu && "${pip[0]}" -c "$works"; }; then
      echo "faiss-gpu does not work on $(hostname), so ECSA's memory is searched on the CPU." >&2
      "${pip[@]}" uninstall --yes faiss-gpu
      "${pip[@]}" install faiss-cpu
    fi
  fi

  [[ -s $root/token ]] ||
    (umask 077 && "${pip[0]}" -c "import secrets; print(secrets.token_hex(32))" >"$root/token")
  (umask 077 && variables "$environment" >"$root/new" && mv "$root/new" "$root/activate")
  # All that `ray down` does to a machine is to run `ray stop` in a login shell. That command is not
  # on the PATH, and would end the user's other Rays too. Any other shell is left as it is.
  cat >"$root/env" <<'END'
case ${BASH_EXECUTION_STRING-} in
*'(ray stop)') bash ~/.task-order-sweep/source/cluster/node.sh stop && exit ;;
esac
END
  local line='[ -f ~/.task-order-sweep/env ] && . ~/.task-order-sweep/env'
  grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
}

variables() {
  local mlflow=${MLFLOW_TRACKING_URI:-}
  # Release 0.1 put that address in every shell, for a server that any user could reach.
  if [[ -z $mlflow || $mlflow == http://127.0.0.1:5000 ]]; then
    mlflow=sqlite:///$("$1/bin/python" -c "import orchestrator.places as p; print(p.head_database())") ||
      fail "the project does not load"
  fi
  printf 'export PATH=%q:"$PATH"\n' "$1/bin"
  printf 'export %s=%q\n' \
    SWEEP_SHARED "$SHARED" \
    SWEEP_CORES "${CORES:-all}" \
    SWEEP_GPUS "${GPUS:-all}" \
    RAY_AUTH_MODE token \
    RAY_AUTH_TOKEN_PATH "$root/token" \
    RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL minor \
    RAY_USAGE_STATS_ENABLED 0 \
    MLFLOW_DISABLE_TELEMETRY true \
    MLFLOW_TRACKING_URI "$mlflow"
  for name in "${!AWS_@}"; do printf 'export %s=%q\n' "$name" "${!name}"; done
}

# The processes that descend from our `ray start`.
ours() {
  grep -lszxF "SWEEP_NODE=$root" /proc/[0-9]*/environ | cut -d/ -f3 || true
}

stop() {
  local signal
  for signal in TERM KILL; do
    kill -s $signal $(ours) 2>/dev/null || true
    for _ in {1..20}; do [[ $(ours) ]] && sleep 0.5 || break; done
  done
}

start() {
  . "$root/activate"
  # Ray keeps a socket open for each worker. Unlike `ray.init`, `ray start` leaves the limit alone.
  ulimit -Sn 65536 2>/dev/null || ulimit -Sn hard
  [[ $SWEEP_CORES == all ]] || set -- "$@" --num-cpus="$SWEEP_CORES"
  [[ $SWEEP_GPUS == all ]] || export CUDA_VISIBLE_DEVICES=${SWEEP_GPUS#none}
  # The address that SSH came in by. Left alone, Ray guesses one from the route to the internet.
  read -r _ _ address _ <<<"$SSH_CONNECTION"
  stop
  local others
  if others=$(pgrep -d ' ' -u "$UID" -f '^[^ ]*/(raylet|gcs_server) '); then
    fail "you have another Ray running here (processes $others), whose ports and GPUs this one" \
      "would take. Let it finish, or end it with \`ray stop\`."
  fi
  # Ray's first autoscaler restarts a lab's machine that drops out. Without SPT_NOENV, a process
  # that Ray renames loses the variable by which `ours` knows it.
  RAY_enable_autoscaler_v2=0 SWEEP_NODE=$root SPT_NOENV=1 \
    ray start --disable-usage-stats --node-ip-address="$address" "$@"
}

case $1 in
install)
  exec 9>"$root/lock" # Machines may share one home folder.
  flock 9
  install
  ;;
head)
  trap stop EXIT # `ray down` passes over a head whose start has failed.
  start --head --port=6379 --dashboard-host=127.0.0.1 "${@:2}"
  python -m orchestrator.remote.head ready
  trap - EXIT
  ;;
worker) start "${@:2}" ;;
stop) [[ $(ours) ]] && stop ;;
*) fail "expected install, head, worker or stop" ;;
esac
