#!/bin/sh
# Fuzzes each target in turn, and stops at the first finding, which is saved in fuzz/artifacts/.
# Usage: fuzz/run.sh [SECONDS_PER_TARGET] [TARGET...]
set -eu
cd "$(dirname "$0")/.."

seconds=${1:-600}
[ $# -gt 0 ] && shift
[ $# -gt 0 ] || set -- schema encode decode shortcuts mime facade

if ! cargo fuzz --version >/dev/null 2>&1; then
    echo "Installing cargo-fuzz"
    cargo install cargo-fuzz --locked
fi

for target; do
    mkdir -p "fuzz/corpus/$target"
    case $target in
        schema) more_seeds=tests/gateway/soap/wsdl ;;
        shortcuts | facade) more_seeds=fuzz/seeds/decode ;;
        *) more_seeds= ;;
    esac
    # Unsafe code is forbidden, so a sanitizer has nothing to find, and without one stable Rust will do.
    cargo fuzz run --sanitizer none --codegen-units 16 "$target" \
        "fuzz/corpus/$target" "fuzz/seeds/$target" ${more_seeds:+"$more_seeds"} -- \
        -dict=fuzz/dictionary -max_len=16384 -max_total_time="$seconds" -timeout=60 -rss_limit_mb=1024 -print_final_stats=1
done
