// Each vendor's own type for the body of a streamed request. A journey captures tellin's requests and
// writes them as constants of these types, so that the compiler finds any field that a vendor lacks.

import type { MessageCreateParamsStreaming } from "@anthropic-ai/sdk/resources/messages";
import type { ChatCompletionStreamRequest$Outbound } from "@mistralai/mistralai/models/components/chatcompletionstreamrequest.js";
import type { ChatRequest$Outbound } from "@openrouter/sdk/models/chatrequest.js";
import type { ChatCompletionCreateParamsStreaming as GroqParams } from "groq-sdk/resources/chat/completions";
import type { ChatCompletionCreateParamsStreaming } from "openai/resources/chat/completions";
import type { ResponseCreateParamsStreaming } from "openai/resources/responses/responses";

/** These SDKs fill in their defaults before sending, so their wire types demand them. */
type WithoutDefaults<T> = T extends (infer Item)[]
  ? WithoutDefaults<Item>[]
  : T extends object
    ? { [Key in keyof T as Exclude<Key, "prefix" | "index">]: WithoutDefaults<T[Key]> } & {
        [Key in keyof T as Extract<Key, "prefix" | "index">]?: T[Key];
      }
    : T;

export type Anthropic = MessageCreateParamsStreaming;
export type Groq = GroqParams;
export type Mistral = WithoutDefaults<ChatCompletionStreamRequest$Outbound>;
export type OpenAiChat = ChatCompletionCreateParamsStreaming;
export type OpenAiResponses = ResponseCreateParamsStreaming;
export type OpenRouter = ChatRequest$Outbound;
