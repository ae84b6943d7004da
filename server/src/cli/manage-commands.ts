import { type Command, Option } from 'commander';
import { clientCommand, repeatable, wholeNumber } from './options.js';

const runs = () => import('./runs.js');
const sessions = () => import('./sessions.js');
const schedules = () => import('./schedules.js');
const catalog = () => import('./catalog.js');

const listCommand = (parent: Command, usage: string, description: string): Command =>
  clientCommand(parent, usage, description).option('--limit <n>', 'the most to show; 0 shows all', wholeNumber, 50);

export function addManageCommands(program: Command): void {
  addSessions(program.command('sessions').description('list, read, fork, export and delete sessions'));
  addRuns(program.command('runs').description('list, follow and abort runs'));
  addApprovals(program.command('approvals').description('answer tool calls that wait for a decision'));
  addSchedules(program.command('schedules').description('run host agents on a timetable'));
  clientCommand(program, 'agents', 'list the host agents').action(async (o) => (await catalog()).listAgents(o));
  clientCommand(program, 'models', 'list the named models').action(async (o) => (await catalog()).listModels(o));
  clientCommand(program, 'console', 'print a link that signs in to the console once').action(async (options) =>
    (await import('./console-link.js')).printConsoleLink(options),
  );
}

function addSessions(group: Command): void {
  listCommand(group, 'list', 'list sessions, newest first')
    .option('--label <key=value>', 'only those with this label; can be repeated', repeatable)
    .action(async (options) => (await sessions()).listSessions(options));
  clientCommand(group, 'show <session>', 'print its messages').action(async (id, options) =>
    (await sessions()).showSession(id, options),
  );
  clientCommand(group, 'fork <session>', 'copy it, and print the new id')
    .option('--turn <n>', 'the last turn to copy (default: the last finished)', wholeNumber)
    .action(async (id, options) => (await sessions()).forkSession(id, options));
  clientCommand(group, 'export <session> <file>', 'write a snapshot of it').action(async (id, file, options) =>
    (await sessions()).saveSession(id, file, options),
  );
  clientCommand(group, 'import <file>', "load a snapshot, and print the session's id").action(async (file, options) =>
    (await sessions()).loadSession(file, options),
  );
  clientCommand(group, 'delete <session>', 'remove it and its content for good').action(async (id, options) =>
    (await sessions()).removeSession(id, options),
  );
}

function addRuns(group: Command): void {
  const states = ['queued', 'running', 'waiting', 'done', 'failed'];
  listCommand(group, 'list', 'list runs, newest first')
    .addOption(new Option('--state <state>', 'only those in this state').choices(states))
    .option('--session <id>', 'only those of this session')
    .action(async (options) => (await runs()).listRuns(options));
  clientCommand(group, 'show <run>', 'print its state and usage').action(async (id, options) =>
    (await runs()).showRun(id, options),
  );
  clientCommand(group, 'watch <run>', 'stream it from its start; Ctrl-C leaves it running').action(
    async (id, options) => (await import('./run.js')).watch(id, options),
  );
  clientCommand(group, 'abort <run>', 'stop it').action(async (id, options) => (await runs()).abortRun(id, options));
}

function addApprovals(group: Command): void {
  listCommand(group, 'list', 'list the calls that wait').action(async (options) =>
    (await runs()).listApprovals(options),
  );
  clientCommand(group, 'approve <run> <call>', 'let the call run').action(async (runId, callId, options) =>
    (await runs()).decide({ runId, callId, approved: true }, options),
  );
  clientCommand(group, 'deny <run> <call>', 'refuse the call')
    .option('--reason <text>', 'goes to the model')
    .option('--stop', 'also end the run')
    .action(async (runId, callId, options) => (await runs()).decide({ runId, callId, approved: false }, options));
}

function addSchedules(group: Command): void {
  listCommand(group, 'list', 'list schedules').action(async (options) => (await schedules()).listSchedules(options));
  clientCommand(group, 'show <name>', 'print it and its next times').action(async (name, options) =>
    (await schedules()).showSchedule(name, options),
  );
  listCommand(group, 'history <name>', 'list its occurrences, newest first').action(async (name, options) =>
    (await schedules()).showHistory(name, options),
  );
  clientCommand(group, 'put <name>', 'create or replace a schedule')
    .requiredOption('--agent <name>', 'the host agent to run')
    .requiredOption('--cron <expression>', 'five fields, or six with seconds first')
    .requiredOption('--input <text>', 'the prompt of each run')
    .option('--timezone <zone>', 'an IANA name (default: UTC)')
    .option('--paused', 'do not fire it yet')
    .action(async (name, options) => (await schedules()).putSchedule(name, options));
  clientCommand(group, 'pause <name>', 'stop firing it').action(async (name, options) =>
    (await schedules()).setPaused(name, true, options),
  );
  clientCommand(group, 'resume <name>', 'fire it again, from now on').action(async (name, options) =>
    (await schedules()).setPaused(name, false, options),
  );
  clientCommand(group, 'trigger <name>', "start a run now, and print the run's id").action(async (name, options) =>
    (await schedules()).triggerSchedule(name, options),
  );
  clientCommand(group, 'delete <name>', 'remove it and its history; its runs stay').action(async (name, options) =>
    (await schedules()).deleteSchedule(name, options),
  );
}
