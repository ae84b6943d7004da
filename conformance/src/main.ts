#!/usr/bin/env node
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { adapterCases } from './adapter/cases/index.js';
import { openAdapterSuite } from './adapter/suite.js';
import { execute, exitCodes, type RunFlags } from './execute.js';
import { printable } from './report/report.js';
import { messageOf, SetupError } from './runner/case.js';
import { openServerSuite, serverCatalogue } from './server/suite.js';
import { type Protocol, protocols } from './wire/connection.js';
import type { ListenOptions } from './wire/listen.js';

const tokenVariables = ['FENCELINE_TOKEN', 'FENCELINE_ADAPTER_TOKEN'] as const;
const secrets = tokenVariables.flatMap((name) => process.env[name]?.trim() || []);

function tokenFrom(variable: (typeof tokenVariables)[number]): string {
  const token = process.env[variable]?.trim();
  if (!token) throw new SetupError(`Set ${variable} to the bearer token that the target expects.`);
  return token;
}

function httpUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new InvalidArgumentError('It must start with http:// or https://.');
  if (url.username || url.password) throw new SetupError('A URL must not hold a user name or a password.');
  return url;
}

const integer =
  (least: number, most: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };

function protocol(text: string): Protocol {
  const known = protocols.find((name) => name === text);
  if (!known) throw new InvalidArgumentError(`It must be one of ${protocols.join(', ')}.`);
  return known;
}

const repeated =
  <T>(parse: (text: string) => T) =>
  (text: string, earlier: readonly T[] = []): T[] => [...earlier, parse(text)];

const program = new Command('fenceline-conformance')
  .description('Checks a server or a model adapter against the Fenceline protocol.')
  .exitOverride();

function suiteCommand(name: string, defaults: { port: number; concurrency: number }): Command {
  return program
    .command(name)
    .argument('<url>', `the ${name} to check`, httpUrl)
    .option('--case <glob>', 'run only the cases that match (repeatable)', repeated(String))
    .option('--list', 'print the cases and their rules, and run nothing')
    .option('--known-failing <file>', 'lines of "GLOB # reason" for cases that must fail')
    .option('--strict', 'count a skipped case as a failure')
    .option('--junit <file>', 'write a JUnit report')
    .option('--json <file>', 'write a JSON report')
    .option('--verbose', 'print every case')
    .option('--concurrency <n>', 'cases at once', integer(1, 256), defaults.concurrency)
    .option('--timeout <seconds>', 'for each case', integer(1, 3600), 30)
    .option('--host <address>', 'where the runner listens', '127.0.0.1')
    .option('--port <port>', 'where the runner listens', integer(0, 65_535), defaults.port)
    .option('--advertise <url>', `the address at which the ${name} reaches the runner`, httpUrl);
}

interface ServerFlags extends RunFlags, ListenOptions {
  readonly protocol?: [Protocol, ...Protocol[]];
  readonly node?: URL[];
  readonly secondToken?: string;
  readonly agent?: string;
}

suiteCommand('server', { port: 0, concurrency: 16 })
  .summary('check a deployment')
  .description(
    'Checks a deployment, with the token in FENCELINE_TOKEN. It uses only the scripted model and deletes what it ' +
      "made. With an admin token it also registers adapters of its own, to check the host's side of the model contract.",
  )
  .option('--protocol <name>', `${protocols.join(', ')} (repeatable; default: all)`, repeated(protocol))
  .option('--node <url>', "one node's own address; two or more add cross-node cases", repeated(httpUrl))
  .addOption(
    new Option('--second-token <token>', "another tenant's token, for isolation cases").env('FENCELINE_SECOND_TOKEN'),
  )
  .option('--agent <name>', 'a host agent on the scripted model, for schedule and host agent cases')
  .action(async (url: URL, flags: ServerFlags) => {
    const secondToken = flags.secondToken?.trim();
    if (secondToken) secrets.push(secondToken);
    const target = { ...flags, url, secondToken, nodes: flags.node, protocols: flags.protocol ?? protocols };
    const open = () => openServerSuite({ ...target, token: tokenFrom('FENCELINE_TOKEN') });
    process.exitCode = await execute(
      { target: url, catalogue: serverCatalogue(target.protocols), secrets, open },
      flags,
    );
  });

suiteCommand('adapter', { port: 7412, concurrency: 4 })
  .summary('check a ModelService')
  .description(
    'Checks a ModelService, with the token in FENCELINE_ADAPTER_TOKEN. The runner plays the host and the provider ' +
      "on one port, so first point the adapter's base URL at it: http://127.0.0.1:7412, or for OpenAI .../v1.",
  )
  .action(async (url: URL, flags: RunFlags & ListenOptions) => {
    const open = () => openAdapterSuite({ ...flags, url, token: tokenFrom('FENCELINE_ADAPTER_TOKEN') });
    process.exitCode = await execute({ target: url, catalogue: adapterCases, secrets, open }, flags);
  });

try {
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own errors, and help is one of them.
  if (!(error instanceof CommanderError)) console.error(`error: ${printable(messageOf(error), secrets)}`);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : exitCodes.setup;
}
