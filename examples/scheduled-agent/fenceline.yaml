mcpServers:
  files:
    command: npx
    args: [--yes, "@modelcontextprotocol/server-filesystem", reports]
    only: [list_directory, write_file]

models:
  # Plays a model's part, so that the example needs no key.
  rehearsal:
    adapter: scripted
    script:
      - toolCalls: [{ tool: files__list_directory, input: { path: . } }]
      - toolCalls: [{ tool: files__write_file, input: { path: today.md, content: "Nothing is on fire.\n" } }]
      - text: The report is in today.md.

agents:
  reporter:
    model: rehearsal
    systemPrompt: You keep short status reports in your folder.
    mcpServers: [files]
    permission: ask
    approver: whoever is on call

schedules:
  morning:
    agent: reporter
    cron: "0 9 * * 1-5"
    timezone: Europe/Berlin
    input: Write today's report.
