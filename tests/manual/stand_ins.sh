# shellcheck shell=bash
# What a page's shell has in place of the commands that would build Tensmith again or leave this machine.
set -euo pipefail

refuse() {
    echo "error: a block that is run may not use \`$*\`; give it a marker" >&2
    return 1
}
for name in adb apt apt-get git micromamba pip rustup ssh sudo wget; do
    eval "$name() { refuse $name \"\$@\"; }"
done

cargo() {
    [[ $* == "run --release -- "* ]] || refuse cargo "$@" || return
    tensmith "${@:4}"
}

curl() {
    [[ $# -eq 4 && "$1 $2 $4" == "-L -o $MINILM_URL" ]] || refuse curl "$@" || return
    ln -s "$MINILM" "$3"
}

scp() {
    local word paths=()
    for word; do
        [[ $word != *:* ]] || word=$HOMES/${word/://}
        paths+=("$word")
    done
    cp "${paths[@]}"
}

scripts/install-c() {
    [[ $# -eq 1 ]] || refuse scripts/install-c "$@" || return
    cp -a "$C_PREFIX" "$1"
}

# serve ADDRESS COMMAND... returns once the server listens. As a reader would, it first stops one that has the address.
declare -A servers
serve() {
    local said=$HOMES/said line from
    if [[ -v servers[$1] ]]; then
        kill "${servers[$1]}"
        wait "${servers[$1]}" || true
    fi
    mkfifo "$said"
    "${@:2}" >"$said" &
    servers[$1]=$!
    exec {from}<"$said"
    rm "$said"
    read -r -u "$from" line
    [[ $line == *" listening on $1" ]]
}

# Runs `tune` until it searches. A short budget in place of this would run out on a busy machine.
interrupted() {
    local said=$HOMES/said line sent=
    mkfifo "$said"
    env --default-signal=INT "$@" 2>"$said" &
    while IFS= read -r line; do
        echo "$line" >&2
        [[ $sent || $line != *searching ]] || { kill -INT $! && sent=yes; }
    done <"$said"
    rm "$said"
    wait $!
}
