import { type Command, Option } from 'commander';
import { clientCommand, jsonObject, repeatable, wholeNumber } from './options.js';

const RUN_HELP = `
Examples:
  fenceline run "What is a fencing token?"
  git diff | fenceline run "Review this change"
  fenceline run --agent digest --attach chart.png "Explain the chart"

Exit codes: 0 answered, 1 failed, 2 wrong usage, 3 stopped early,
4 waiting for an approval, 130 aborted with Ctrl-C.`;

export function addClientCommands(program: Command): void {
  withTurnOptions(clientCommand(program, 'run [prompt...]', 'run one turn; piped text is added to the prompt'))
    .option('--attach <file>', 'send an image or a document; can be repeated', repeatable)
    .addHelpText('after', RUN_HELP)
    .action(async (words, options) => (await import('./run.js')).run(words, options));
  withTurnOptions(clientCommand(program, 'chat', 'talk in one session, a turn for each line; Ctrl-D leaves')).action(
    async (options) => (await import('./run.js')).chat(options),
  );
}

const withTurnOptions = (command: Command): Command =>
  command
    .option('-m, --model <model>', "the model (default: the server's)")
    .addOption(new Option('-a, --agent <name>', 'a host agent').conflicts(['model', 'system', 'thinking', 'params']))
    .option('-s, --session <id>', 'continue this session')
    .option('--system <text>', 'the system prompt')
    .addOption(new Option('--thinking <level>', 'how much the model reasons').choices(['auto', 'high', 'off']))
    .option('--max-steps <n>', 'the most model calls in a turn', wholeNumber)
    .option('--params <json>', "a JSON object for the model's adapter", jsonObject)
    .option('-y, --yes', 'approve every tool call that asks');
