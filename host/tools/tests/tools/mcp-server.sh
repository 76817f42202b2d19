# A small MCP server on standard input and output. It appends what it hears to the file `heard`.
# With the argument `modern` it speaks only the revision that has no `initialize`.
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"%s"}}\n' "$id" "$1"; }
notify() { printf '{"jsonrpc":"2.0","method":"notifications/%s","params":{%s}}\n' "$1" "$2"; }
text() { answer "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]$2"; }
tools() { for name; do printf '{"name":"%s","inputSchema":{}},' "$name"; done | sed 's/,$//'; }
number() { printf '%s\n' "$line" | sed -n "s/.*\"$1\":\([0-9]*\).*/\1/p"; }

capabilities='"capabilities":{"tools":{"listChanged":true},"prompts":{}}'
echo 'A banner that is not JSON'
while IFS= read -r line; do
  printf '%s\n' "$line" >> heard
  id=$(number id)
  case $1:$line in
    modern:*'"initialize"'*) refuse 'no handshake here' ;;
    *'"server/discover"'*) answer "\"resultType\":\"complete\",\"supportedVersions\":[\"2026-07-28\"],$capabilities,\"ttlMs\":0,\"cacheScope\":\"private\"" ;;
    *'"initialize"'*) answer "\"protocolVersion\":\"2025-06-18\",$capabilities,\"serverInfo\":{\"name\":\"mock\",\"version\":\"1\"}" ;;
    *'"tools/list"'*'"cursor"'*) answer "\"tools\":[$(tools picture hang die grow flood $grown)]" ;;
    *'"tools/list"'*) answer "\"tools\":[$(tools env fail refuse)],\"nextCursor\":\"2\"" ;;
    *'"prompts/list"'*) answer '"prompts":[{"name":"review","arguments":[{"name":"file","required":true},{"name":"focus"}]}]' ;;
    *'"prompts/get"'*) answer '"messages":[{"role":"user","content":{"type":"text","text":"/review it"}}]' ;;
    *'"name":"env"'*) text "$GIVEN ${PROVIDER:-no key}" ;;
    *'"name":"fail"'*) text 'it went wrong' ',"isError":true' ;;
    *'"name":"refuse"'*) refuse 'not today' ;;
    *'"name":"picture"'*) answer '"content":[{"type":"image","mimeType":"image/jpeg","data":"iVBORw0KGgo="},{"type":"image","mimeType":"image/png","data":"bm8="}]' ;;
    *'"name":"hang"'*) notify progress "\"progressToken\":$(number progressToken),\"progress\":1,\"total\":2" ;;
    *'"name":"die"'*) echo 'my last words' >&2; exit 7 ;;
    *'"name":"grow"'*) grown=new; notify tools/list_changed; text grown ;;
    *'"name":"flood"'*) yes noise | head -n 200000 >&2; yes noise | head -n 20000; text "$(yes x | head -n 100000 | tr -d '\n')" ;;
  esac
done
