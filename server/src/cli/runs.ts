import type { MessageInitShape } from '@bufbuild/protobuf';
import { connect } from '#client';
import { type ListRunsRequestSchema, Risk, type Run, RunSchema, RunState, StopReason, WaitReason } from '#proto';
import { json, line } from '../printable.js';
import { type ClientOptions, type Columns, collect, printJson, printList, time, word } from './listing.js';
import { note, print, shorten } from './terminal.js';

function detailOf({ outcome, waiting }: Run): string {
  if (outcome.case === 'done') return word(StopReason, outcome.value.stopReason);
  return outcome.case === 'error' ? outcome.value.code : word(WaitReason, waiting?.reason);
}

const runColumns: Columns<Run> = {
  RUN: (run) => run.id,
  STATE: (run) => word(RunState, run.state),
  DETAIL: detailOf,
  AGENT: (run) => run.agent,
  STARTED: (run) => time(run.createdAt),
  PROMPT: (run) => shorten(run.title.replace(/\s+/g, ' '), 50),
};

function findRuns(options: ClientOptions, filter: MessageInitShape<typeof ListRunsRequestSchema>): Promise<Run[]> {
  const { agents } = connect(options);
  return collect(
    options,
    (page) => agents.listRuns({ ...filter, ...page }),
    (page) => page.runs,
  );
}

export async function listRuns(options: ClientOptions & { state?: string; session?: string }): Promise<void> {
  const filter = { sessionId: options.session, state: RunState[options.state?.toUpperCase() as keyof typeof RunState] };
  const runs = await findRuns(options, filter);
  printList(options, RunSchema, runs, runColumns);
}

export async function showRun(runId: string, options: ClientOptions): Promise<void> {
  const { run } = await connect(options).agents.getRun({ runId });
  if (!run) throw new Error('The server sent no run');
  if (options.json) return printJson(RunSchema, run);
  const { outcome, usage, waiting } = run;
  const facts = {
    Run: run.id,
    Session: run.sessionId,
    State: [word(RunState, run.state), detailOf(run)].filter(Boolean).join(', '),
    Error: outcome.case === 'error' && outcome.value.message,
    Asking: waiting?.permissionRequest && `${waiting.permissionRequest.tool} ${waiting.permissionRequest.inputJson}`,
    Agent: run.agent,
    Model: run.model,
    Prompt: run.title,
    Steps: String(run.steps),
    Tokens: `${usage?.inputTokens ?? 0} in, ${usage?.outputTokens ?? 0} out`,
    Started: time(run.createdAt),
    Ended: time(run.finishedAt),
  };
  for (const [name, value] of Object.entries(facts)) if (value) print(`${name.padEnd(8)} ${line(value)}`);
}

export async function abortRun(runId: string, options: ClientOptions): Promise<void> {
  await connect(options).agents.abortRun({ runId });
  await showRun(runId, options);
}

export async function listApprovals(options: ClientOptions): Promise<void> {
  const filter = { waitingFor: WaitReason.APPROVAL };
  const runs = await findRuns(options, filter);
  printList(options, RunSchema, runs, {
    RUN: (run) => run.id,
    CALL: (run) => run.waiting?.permissionRequest?.id,
    AGENT: (run) => run.agent,
    TOOL: (run) => run.waiting?.permissionRequest?.tool,
    RISK: (run) => word(Risk, run.waiting?.permissionRequest?.risk),
    INPUT: (run) => run.waiting?.permissionRequest?.inputJson,
  });
}

/** It names the call, so that it cannot land on a later one that nobody has looked at. */
export async function decide(
  { runId, callId, approved }: { runId: string; callId: string; approved: boolean },
  options: ClientOptions & { reason?: string; stop?: boolean },
): Promise<void> {
  const { agents } = connect(options);
  const { run } = await agents.getRun({ runId });
  await agents.decidePermission({ runId, callId, approved, reason: options.reason, stop: options.stop });
  if (options.json) return print(json({ runId, callId, approved }));
  note(`${approved ? 'Approved' : 'Denied'}. Follow the run with: fenceline runs watch ${runId}`);
  if (approved && !run?.agent) note('This is a client tool, so it runs only once a client that has it is attached.');
}
