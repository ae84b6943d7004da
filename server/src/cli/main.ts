#!/usr/bin/env node
import { Argument, Command, Option } from 'commander';
import { version } from '../package-path.js';
import { addClientCommands } from './client-commands.js';
import { exitCodes, UsageError } from './exit-codes.js';
import { addManageCommands } from './manage-commands.js';
import { repeatable, wholeNumber } from './options.js';
import { note } from './terminal.js';
import { addTokenCommands } from './token-commands.js';

const program = new Command('fenceline')
  .description('A server that runs LLM agent loops durably.')
  .version(version)
  .exitOverride(({ exitCode }) => process.exit(exitCode && exitCodes.usage));

// Each command loads its code only when chosen, so that a client command starts quickly.
program
  .command('serve')
  .description('run a server')
  .option('--port <port>', 'the port to listen on; 0 picks a free one', wholeNumber, 7411)
  .option('--host <host>', 'the address to listen on', '127.0.0.1')
  .option('--config <file>', 'models, agents, MCP servers, schedules and limits, in YAML or JSON')
  .option('--public-url <url>', 'where remote adapters reach this server')
  .option('--cors-origin <origin>', 'let pages from this origin call; can be repeated', repeatable)
  .option('--tls-cert <file>', 'serve only TLS, with this PEM certificate chain')
  .option('--tls-key <file>', "the certificate's PEM private key")
  .option('--lease-ms <ms>', 'how long a silent node keeps its runs (default: 5000)', wholeNumber)
  .action(async (options) => (await import('./serve.js')).serve(options));

program
  .command('adapter')
  .description('serve a model from a process that outlives the server')
  .addArgument(new Argument('<provider>').choices(['anthropic', 'openai']))
  .requiredOption('--model <name>', "the provider's name for the model")
  .requiredOption('--port <port>', 'the port to listen on; 0 picks a free one', wholeNumber)
  .option('--host <host>', 'the address to listen on', '127.0.0.1')
  .addOption(new Option('--api <api>', 'for openai: which API to use').choices(['responses', 'chat']))
  .addHelpText(
    'after',
    '\nCallers must present FENCELINE_ADAPTER_TOKEN. Provider keys and URLs come from the environment.',
  )
  .action(async (provider, options) => (await import('./adapter.js')).adapter(provider, options));

program
  .command('env')
  .description("print the local server's URL and token as shell exports, for eval")
  .action(async () => (await import('./env.js')).printEnv());

const config = program.command('config').description('work with config files');
config
  .command('check <file>')
  .description('check a file as serve would, without a database')
  .action(async (file) => (await import('./config.js')).checkConfig(file));
config
  .command('schema')
  .description('print the JSON Schema of the file')
  .action(async () => (await import('./config.js')).printSchema());

addClientCommands(program);
addManageCommands(program);
addTokenCommands(program);

// The reader has gone, as in `fenceline runs list | head`.
process.stdout.on('error', ({ code }) => process.exit(code === 'EPIPE' ? exitCodes.brokenPipe : exitCodes.failure));

await program.parseAsync().catch(async (error) => {
  note(`fenceline: ${(await import('./failure.js')).describeFailure(error)}`, 'red');
  process.exitCode = error instanceof UsageError ? exitCodes.usage : exitCodes.failure;
  // Once a slow reader has everything.
  process.stdout.write('', () => process.exit());
});
