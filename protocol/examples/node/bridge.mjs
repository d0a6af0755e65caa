// POST {"chat", "sender", "text"} to 127.0.0.1:$HOOK_PORT. Answers are posted to $HOOK_REPLY_URL.
import { createHash, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const emit = (line) => console.log(JSON.stringify(line));
const hash = (text = "") => createHash("sha256").update(text).digest("hex");
const waiting = new Map();

createServer(async (request, response) => {
  const isKnown = hash(request.headers.authorization) === hash(`Bearer ${process.env.HOOK_TOKEN}`);
  if (!isKnown) return response.writeHead(401).end();
  const { chat, sender, text, msg_id } = (await json(request).catch(() => null)) ?? {};
  if (!chat || !text) return response.writeHead(400).end();
  const ack = randomUUID();
  waiting.set(ack, response); // The caller gets its 200 once tieline has the message on disk.
  emit({ event: "message", chat, sender, text, msg_id, ack });
}).listen(process.env.HOOK_PORT, "127.0.0.1", () => emit({ event: "ready" }));

async function perform({ op, chat, text }) {
  if (op !== "send") return { ok: false, kind: "unsupported", error: "only send" };
  const reply = await fetch(process.env.HOOK_REPLY_URL, { method: "POST", body: JSON.stringify({ chat, text }) });
  return reply.ok ? { ok: true } : { ok: false, kind: "refused", error: `HTTP ${reply.status}` };
}

for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "ack") {
    waiting.get(op.ack)?.end();
    waiting.delete(op.ack);
  } else {
    const failed = (error) => ({ ok: false, kind: "unknown", error: error.message });
    perform(op).catch(failed).then((result) => emit({ id: op.id, ...result }));
  }
}
process.exit(0);
