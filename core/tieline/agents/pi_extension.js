// Loaded into pi by tieline. It puts each tool call to pi.py, which decides whether to ask the owner,
// and gives the session its instructions and tieline's tools.

const MARK = "tieline-asks";

export default function (pi) {
  const { instructions, mcp } = JSON.parse(process.env.TIELINE_PI ?? "{}");

  pi.on("tool_call", async ({ toolCallId, toolName, input }, context) => {
    const call = JSON.stringify({ toolCallId, toolName, args: input });
    if (!(await context.ui.confirm(MARK, call))) return { block: true, reason: "The user did not allow this." };
  });

  if (instructions) {
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${instructions}` }));
  }
  if (mcp) pi.registerMcpServer?.("tieline", { ...mcp, exposure: "direct" });

  // Last, so that this command in pi's list proves that all of the above is in place.
  pi.registerCommand(MARK, { description: "tieline asks before pi acts", handler: async () => {} });
}
