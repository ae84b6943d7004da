import { type Command, InvalidArgumentError, Option } from 'commander';
import { clientCommand } from './options.js';

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

function durationMs(text: string): number {
  const unitMs = UNIT_MS[/^[1-9]\d{0,5}([smhd])$/.exec(text)?.[1] ?? ''];
  if (!unitMs) throw new InvalidArgumentError('It must look like 90s, 15m, 12h or 30d.');
  return Number.parseInt(text, 10) * unitMs;
}

export function addTokenCommands(program: Command): void {
  const tokens = program.command('tokens').description('make, list and revoke tokens');
  clientCommand(tokens, 'create', 'make a token and print its secret, which is not shown again')
    .option('--name <name>', 'what it is for')
    .option('--tenant <tenant>', 'whose sessions it reaches (default: yours)')
    .addOption(new Option('--scope <scope>', 'what it may do').choices(['run', 'admin']).default('run'))
    .addOption(new Option('--session <id>', 'make it a token for this one session').conflicts('scope'))
    .option('--can-approve', 'with --session: it may answer permission requests')
    .option('--expires-in <time>', 'such as 15m or 30d (default: never; with --session, 1h)', durationMs)
    .action(async (options) => (await import('./tokens.js')).createToken(options));
  clientCommand(tokens, 'list', 'list the tokens of all tenants').action(async (options) =>
    (await import('./tokens.js')).listTokens(options),
  );
  clientCommand(tokens, 'revoke <id>', 'stop a token, and its open streams, on every node').action(
    async (id, options) => (await import('./tokens.js')).revokeToken(id, options),
  );
}
