#!/usr/bin/env bash
# Installs the build, and builds and runs the manual's examples against that copy alone.
set -euo pipefail

build=${1:?usage: installed.sh BUILD}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
model=$PWD/tests/fixtures/llama

# The first block of that language on the page.
example() { awk -v fence="\`\`\`$1" '$0 == fence {on = 1; next} on && $0 == "```" {exit} on' "docs/$2"; }

cmake --install "$build" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
example cpp api.md >"$work/main.cpp"
example cmake api.md >"$work/CMakeLists.txt"
example c c-api.md >"$work/main.c"
cd "$work"

cmake -B out -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build out >/dev/null
out/hello "$model" | grep -a 'prompt tokens were cached'
# An error thrown in the library is caught by its type in the program.
(out/hello missing.gguf 2>&1 || true) | grep 'no such file'

PKG_CONFIG_PATH=$(dirname "$(find prefix -name isotone.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs isotone)"
cc -std=c99 -Wall -Wextra -Wpedantic -Werror main.c "${flags[@]}" -o hello
library=$(pkg-config --variable=libdir isotone)
LD_LIBRARY_PATH=$library ./hello "$model" | grep -a '"finish_reason"'

# Every public header stands alone, and every function of the C API is exported.
printf '#include <isotone/%s>\n' $(ls prefix/include/isotone) | c++ -std=c++20 -fsyntax-only -Iprefix/include -xc++ -
diff <(grep -oP '\bisotone_\w+(?=\()' prefix/include/isotone/isotone.h | sort -u) \
  <(nm -D --defined-only "$library/libisotone.so" | grep -oP ' T \Kisotone_\w+' | sort -u)

source prefix/share/bash-completion/completions/isotone.bash
COMP_WORDS=(isotone quantize model --ov)
COMP_CWORD=3
_isotone
[[ ${COMPREPLY[*]} == --overwrite ]]
prefix/bin/isotone --version
