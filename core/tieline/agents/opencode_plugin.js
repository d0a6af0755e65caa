// In opencode the last rule that matches wins, and tieline's rules to ask come last. This moves the
// user's own rules behind them again, from the first `deny` on, so that what was forbidden stays so.
const ONLY_LOOKS = ["read", "glob", "grep", "list", "lsp", "skill", "todowrite"];

const denies = (rule) => rule === "deny" || (typeof rule === "object" && Object.values(rule).some(denies));

const asking = (rule) =>
  typeof rule === "object"
    ? Object.fromEntries(Object.entries(rule).map(([pattern, action]) => [pattern, asking(action)]))
    : rule.replace("allow", "ask");

export const KeepDenials = async () => ({
  config: async ({ permission }) => {
    const ours = JSON.parse(process.env.TIELINE_OPENCODE_RULES);
    const own = Object.entries(permission).filter(([tool]) => !ours.includes(tool));
    const first = own.findIndex(([, rule]) => denies(rule));
    if (first < 0 || ours.includes("**")) return; // With no tools, nothing may follow our `deny`.
    for (const [tool, rule] of own.slice(first)) {
      delete permission[tool];
      permission[tool] = ONLY_LOOKS.includes(tool) ? rule : asking(rule);
    }
  },
});

// opencode asks once for each simple command in a command line, and does not count `cd`. A line with
// none, such as `> file` or `export -p`, would run unasked, so it gets `true` as its first command.
const LEADING_CD = /^\s*cd +[\w./~-]+ *&&/;
const FIRST_WORD = /^\s*([\w./-]+)(?:[ \t]+[^\s(]|[ \t]*$)/;
const UNCOUNTED_WORDS = new Set(
  `cd chdir popd pushd push-location set-location declare export local readonly typeset unset unsetenv
  case coproc for function if select time until while`.split(/\s+/),
);

export const AskForEveryCommand = async () => ({
  "tool.execute.before": async ({ tool }, { args }) => {
    if (tool !== "bash") return;
    const word = FIRST_WORD.exec(args.command.replace(LEADING_CD, ""))?.[1];
    if (!word || UNCOUNTED_WORDS.has(word.toLowerCase())) args.command = `true; ${args.command}`;
  },
});

// `opencode acp` does not forward a subagent's permission request, so the turn would wait forever.
export const RejectSubagentRequests = async ({ client }) => ({
  event: async ({ event: { type, properties } }) => {
    if (type !== "permission.asked") return;
    const { data: session } = await client.session.get({ path: { id: properties.sessionID } });
    if (!session.parentID) return;
    const path = { id: session.id, permissionID: properties.id };
    await client.postSessionIdPermissionsPermissionId({ path, body: { response: "reject" } });
  },
});
