import { ConnectError } from '@connectrpc/connect';
import '#client';
import { addressOf } from '#client-internal';
import { json, line } from '../printable.js';
import type { ClientOptions } from './listing.js';
import { print } from './terminal.js';

export async function printConsoleLink(options: ClientOptions): Promise<void> {
  const { url, token = '' } = addressOf(options);
  const request = { method: 'POST', headers: { authorization: `Bearer ${token}` }, redirect: 'error' } as const;
  const response = await fetch(`${url}/console/link`, request).catch(({ cause }) => {
    throw ConnectError.from(cause);
  });
  const text = line((await response.text()).trim());
  if (!response.ok) throw new Error(`${text} (HTTP ${response.status})`);
  print(options.json ? json({ link: url + text }) : url + text);
}
