import { connect, type Services } from '#client';
import { Store } from './store.js';

const KEY = 'fenceline.token';

interface Account {
  readonly token?: string;
  /** Why there is no token. */
  readonly notice?: string;
}

const saved = (): string | undefined => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? undefined;

export const account = new Store<Account>({ token: saved() });

// Signing in or out in one tab does so in the others.
addEventListener('storage', () => saved() !== account.value.token && account.set({ token: saved() }));

/** The generated clients, for the server that served this page. */
export const api = (token = account.value.token): Services => connect({ url: location.origin, token });

const post = (name: string, bearer: string): Promise<Response> =>
  fetch(`/console/${name}`, { method: 'POST', headers: { authorization: `Bearer ${bearer}` } });

/** Trades the code of a sign-in link for a token, and takes the code out of the address bar. */
export async function redeemLink(): Promise<void> {
  const code = /^#code=([\w-]+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, '', location.pathname + location.search);
  const response = await post('sign-in', code).catch(() => undefined);
  if (response?.ok) keep(await response.text(), localStorage);
  else if (account.value.token) return;
  else if (response?.status === 401) forget('That link has been used, or is more than ten minutes old.');
  else forget('The server could not check that link. Open it again.');
}

/** Rejects unless the server lets the token see the tenant's runs. */
export async function signInWith(token: string, stay: boolean): Promise<void> {
  await api(token).agents.listRuns({ pageSize: 1 });
  keep(token, stay ? localStorage : sessionStorage);
}

export function signOut(): void {
  const { token = '' } = account.value;
  forget();
  // A token that cannot be revoked now still expires.
  post('sign-out', token).catch(() => {});
}

export function forget(notice?: string): void {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(KEY) === account.value.token) storage.removeItem(KEY);
  }
  account.set({ notice });
}

function keep(token: string, storage: Storage): void {
  sessionStorage.removeItem(KEY);
  storage.setItem(KEY, token);
  account.set({ token });
}
