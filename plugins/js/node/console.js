export { console as default } from "../web/console.js";
