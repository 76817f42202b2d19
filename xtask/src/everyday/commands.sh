set -e -o pipefail
put() { printf '%s\n' "${@:2}" > "$1"; }
py() { put main.py "$@"; python3 main.py; }
package() { put package.json '{"name":"a","version":"1.0.0","scripts":{"hello":"echo hello"}}'; }
tools() { package; mkdir node_modules; ln -s "$TOOLS"/node_modules/{*,.bin} node_modules; }
c() { put a.c '#include <stdlib.h>' 'int main(void) { free(malloc(1)); }'; gcc -g "$@" a.c; }
crate() { cargo init -q --lib --vcs none --name a; }
module() { go mod init example.com/a; put a_test.go 'package a' 'import "testing"' 'func TestA(t *testing.T) { t.TempDir() }'; }
port() { python3 -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])'; }
fetch() { curl -fs --retry 60 --retry-delay 1 --retry-connrefused "http://localhost:$1/" | grep hello; }

## pytest with tmp_path
put test_a.py 'def test_a(tmp_path): (tmp_path / "a").write_text("a")'; pytest -q
## pytest-xdist
put test_a.py 'def test_a(): pass' 'def test_b(): pass'; pytest -qn 2
## ruff
put a.py 'print(1)'; ruff check .
## black on one file
put a.py 'a=1'; black a.py; grep 'a = 1' a.py
## black on two
put a.py 'a=1'; cp a.py b.py; black a.py b.py; grep 'a = 1' b.py
## mypy
put a.py 'a: int = 1'; mypy a.py
## asyncio [cheap]
py 'import asyncio' 'async def main(): await (await asyncio.create_subprocess_exec("true")).wait()' 'asyncio.run(main())'
## a Unix socket [cheap]
py 'from socket import *' 's = socket(AF_UNIX); s.bind("s"); s.listen(); socket(AF_UNIX).connect("s")'
## multiprocessing.Pool [cheap]
py 'import multiprocessing as m' 'if __name__ == "__main__": assert m.Pool(2).map(abs, [-1]) == [1]'
## ProcessPoolExecutor [cheap]
py 'import concurrent.futures as f' 'if __name__ == "__main__": assert f.ProcessPoolExecutor(2).submit(abs, -1).result() == 1'
## pty.openpty [cheap]
py 'import os, pty' 'assert os.isatty(pty.openpty()[1])'
## http.server with curl [cheap]
put index.html hello; port=$(port); python3 -m http.server $port & fetch $port
## uv venv
uv venv; .venv/bin/python -c pass
## uv run
put pyproject.toml '[project]' 'name = "a"' 'version = "1"' 'requires-python = ">=3.8"'; uv run python -c pass
## pre-commit run
put hooks.yaml 'repos: [{repo: local, hooks: [{id: a, name: a, entry: cat, language: system}]}]'
pre-commit run -c hooks.yaml --files hooks.yaml | grep Passed

## npm run [cheap]
package; npm run -s hello | grep hello
## npx of a local tool
tools; npx --no-install tsc --version
## vitest
tools; put a.test.mjs 'import { test } from "vitest"; test("a", () => {})'; npx vitest run
## jest
tools; put a.test.js 'test("a", () => {})'; cp a.test.js b.test.js; npx jest
## vite build
tools; put index.html '<script type="module">console.log(1)</script>'; npx vite build; test -e dist/index.html
## tsc
tools; put a.ts 'const a: number = 1'; put tsconfig.json '{"compilerOptions":{"types":[]}}'; npx tsc; test -e a.js
## tsx
tools; put a.ts 'console.log("hello" as string)'; npx tsx a.ts | grep hello
## eslint
tools; put eslint.config.mjs 'export default [{}]'; put a.js 'a()'; npx eslint a.js
## vite's dev server with curl
tools; put index.html hello; port=$(port); npx vite --port $port & fetch $port
## npm pack [cheap]
package; npm pack; test -e a-1.0.0.tgz
## os.networkInterfaces() [cheap]
node -p 'os.networkInterfaces().lo[0].address' | grep 127.0.0.1
## settings from ~/.npmrc [cheap]
package; npm config get @work:registry | grep npm.example.com

## cargo test
crate; cargo test
## cargo clippy and fmt
crate; cargo clippy; cargo fmt --check
## gcc [cheap]
c; ./a.out
## AddressSanitizer
c -fsanitize=address; ./a.out
## gdb
c; gdb -batch -ex 'break main' -ex run -ex backtrace ./a.out | grep '#0 *main'
## valgrind
c; valgrind --error-exitcode=1 ./a.out
## strace [cheap]
strace -f -o trace true; grep execve trace
## javac and java
put A.java 'class A { public static void main(String[] a) {} }'; javac A.java; java A
## go test
module; go test ./...
## go vet
module; go vet ./...
## ccache [cheap]
c; ccache gcc -c a.c; ccache gcc -c a.c; ccache --print-stats | grep -E '^direct_cache_hit\s1|^preprocessed_cache_hit\s1'
## Java's createTempFile
put A.java 'class A { public static void main(String[] a) throws Exception {' \
    'if (!java.io.File.createTempFile("abc", "").delete()) System.exit(1); } }'; java A.java

## git commit [cheap]
put a a; git add a; git commit -m a
## git stash [cheap]
put a a; git add a; cd ..; git stash; git stash pop
## git gc [cheap]
git gc
## git worktree add ../x [cheap, refused]
cd ..; git worktree add ../x

## ps [cheap]
ps aux | grep 'ps aux'
## ss -ltn [cheap]
ss -ltn 2> errors | grep 127.0.0.1; test ! -s errors
## mktemp [cheap]
put "$(mktemp)" a; put "$(mktemp -d)/a" a
## > /dev/stderr [cheap]
echo a > /dev/stderr
## tee /dev/stdout [cheap]
echo a | tee /dev/stdout
## <(…) [cheap]
cmp <(echo a) <(echo a)
## sqlite in WAL mode [cheap]
sqlite3 db 'pragma journal_mode = wal; create table a(b); insert into a values (1)' | grep wal
## tar and cp -a [cheap]
mkdir a; put a/b b; tar cf a.tar a; cp -a a c; tar xpf a.tar -C c
## > /tmp/x [cheap]
put /tmp/x$$ a; grep a /tmp/x$$; rm /tmp/x$$
## script [cheap]
script -qec tty /dev/null | grep /dev/pts
## a private tmux server [cheap]
tmux -L a new -d 'echo hello; tmux wait -S said; cat'; tmux -L a wait said
for _ in $(seq 600); do tmux -L a capture-pane -p | grep hello && exit; sleep 0.1; done; false
