import Stream from "../stream.js";

export default Stream.promises;
