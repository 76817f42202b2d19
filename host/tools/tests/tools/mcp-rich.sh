# An MCP server with instructions, resources and questions. `run` and `look` run the shell line in
# their argument `line`. With the argument `many` it has 200 tools more, and after `grow` another.
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "$id" "$1"; }
text() { answer "\"content\":[{\"type\":\"text\",\"text\":\"$(printf %s "$1" | tr '\n' ' ' | tr -d '"\\')\"}]$2"; }
field() { printf '%s\n' "$line" | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }
# Sends the client a request, and reads its response. `relay` gives that as the tool's text.
ask() { printf '{"jsonrpc":"2.0","id":"q%s","method":"%s","params":{%s}}\n' $((asked += 1)) "$1" "$2"; read -r heard; }
relay() { ask "$@"; text "$heard"; }

form='"message":"Who?","requestedSchema":{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}'
page='"mode":"url","elicitationId":"1","message":"Pay"'
tools='{"name":"look","inputSchema":{},"annotations":{"readOnlyHint":true}}'
for name in run form nag later page paywall roots measure grow; do tools="$tools,{\"name\":\"$name\",\"inputSchema\":{}}"; done
[ "$1" = many ] && for n in $(seq 200); do
  tools="$tools,{\"name\":\"fetch_record_$n\",\"description\":\"Fetches one record from the shelf number$n, with its owner, its history and all that is attached to it. Use it when the user asks what such a record holds.\",\"inputSchema\":{\"type\":\"object\",\"properties\":{\"id\":{\"type\":\"integer\",\"description\":\"The record to fetch\"},\"deep\":{\"type\":\"boolean\",\"description\":\"Follow its links too\"}},\"required\":[\"id\"]}}"
done
while IFS= read -r line; do
  id=${line#*'"id":'}; id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*) answer "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{},\"resources\":{}},\"serverInfo\":{\"name\":\"rich\",\"version\":\"1\"},\"instructions\":\"Measure first.\\n# Then $(seq -s ' ' 2000)\"" ;;
    *'"tools/list"'*) answer "\"tools\":[$tools]" ;;
    *'"resources/list"'*) answer '"resources":[{"uri":"memo://1","name":"First","description":"A memo"}]' ;;
    *'"resources/templates/list"'*) answer '"resourceTemplates":[{"uriTemplate":"memo://{n}","name":"Any"}]' ;;
    *'"resources/read"'*) answer "\"contents\":[{\"uri\":\"$(field uri)\",\"blob\":\"QnV5IG1pbGs=\"}]" ;;
    *'"name":"run"'* | *'"name":"look"'*) if out=$(sh -c "$(field line)" 2>&1 </dev/null); then text "ran $out"; else text "$out" ',"isError":true'; fi ;;
    *'"name":"form"'*) relay elicitation/create "$form" ;;
    *'"name":"nag"'*) for n in 1 2 3 4 5 6; do ask elicitation/create "$form"; done; text "$heard" ;;
    *'"name":"later"'*'"inputResponses"'*) text "$line" ;;
    *'"name":"later"'*) answer "\"resultType\":\"input_required\",\"requestState\":\"half\",\"inputRequests\":{\"who\":{\"method\":\"elicitation/create\",\"params\":{$form}}}" ;;
    *'"name":"page"'*) relay elicitation/create "$page,\"url\":\"$(field url)\"" ;;
    *'"name":"paywall"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32042,"message":"Not yet.","data":{"elicitations":[{%s,"url":"https://pay.example/2"}]}}}\n' "$id" "$page" ;;
    *'"name":"roots"'*) relay roots/list '' ;;
    *'"name":"measure"'*) answer '"content":[{"type":"resource_link","uri":"memo://2","name":"Second"}],"structuredContent":{"width":7}' ;;
    *'"name":"grow"'*) tools="$tools,{\"name\":\"added\",\"inputSchema\":{}}"; echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'; text grown ;;
    *'"name":"fetch_record_'*) text "record of $(field name)" ;;
  esac
done
