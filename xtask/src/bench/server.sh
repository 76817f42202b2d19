# An MCP server with as many tools as its argument says.
tools=$(seq -s, -f '{"name":"t%g","description":"Looks a record up.","inputSchema":{"type":"object"}}' 0 $(($1 - 1)))
while read -r line; do
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"m","version":"1"}}' ;;
        *tools/list*) result="{\"tools\":[$tools]}" ;;
        *tools/call*)
            name=${line##*'"name":"'}
            result="{\"content\":[{\"type\":\"text\",\"text\":\"called ${name%%\"*}\"}]}" ;;
        *) continue ;;
    esac
    id=${line#*'"id":'}
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":$result}"
done
