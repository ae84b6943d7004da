#!/usr/bin/env node
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../errors.js';

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const program = new Command('fenceline').description('A server that runs LLM agent loops durably.');

// Each command loads its code only when chosen, so that a client command starts quickly.
program
  .command('serve')
  .description('run a server')
  .option('--port <port>', 'the port to listen on; 0 picks a free one', wholeNumber, 7411)
  .option('--host <host>', 'the address to listen on', '127.0.0.1')
  .option('--public-url <url>', 'where remote adapters reach this server')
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

await program.parseAsync().catch((error) => {
  console.error(`fenceline: ${messageOf(error)}`);
  process.exit(1);
});
