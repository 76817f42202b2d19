export { default } from "tellin:libraries/string-decoder";
