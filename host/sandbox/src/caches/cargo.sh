
# Whether the user's own downloads hold all that this command needs.
has_enough() {
    toolchain= action= offline=--frozen wanted=
    for word do
        shift
        case $wanted:$word in
            yes:*) set -- "$@" "$word"; wanted= ;;
            :--) wanted=never ;;
            :+*) toolchain=$word ;;
            :--offline) offline=--offline ;;
            :--manifest-path|:--features|:-F|:--package|:-p|:--target) set -- "$@" "$word"; wanted=yes ;;
            :--manifest-path=*|:--features=*|:--package=*|:--target=*|:--all-features|:--workspace)
                set -- "$@" "$word" ;;
            :[a-z]*) action=${action:-$word} ;;
        esac
    done
    case $offline:$action in
        *:|*:clean|*:fmt|*:help|*:init|*:locate-project|*:new|*:version) ;;
        --frozen:add|--frozen:generate-lockfile|--frozen:info|--frozen:install|--frozen:search|--frozen:update) false ;;
        *:fetch|*:vendor) cargo $toolchain tree $offline --target all "$@" >/dev/null 2>&1 ;;
        *) cargo $toolchain tree $offline "$@" >/dev/null 2>&1 ;;
    esac
}

if ! has_enough "$@" </dev/null; then
    mkdir -p "$TELLIN_CACHES/cargo"
    for name in config config.toml; do
        settings=${CARGO_HOME:-$HOME/.cargo}/$name
        [ -e "$settings" ] && ln -sf "$settings" "$TELLIN_CACHES/cargo/$name"
    done
    export CARGO_HOME="$TELLIN_CACHES/cargo"
fi
exec cargo "$@"
