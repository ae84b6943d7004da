import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { locate } from './connection-file.js';

const file = { url: 'http://127.0.0.1:7500', token: 'from-file' };
let home: string;
const write = (text: string) => writeFileSync(join(home, 'connection.json'), text);

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), 'fenceline-home-'));
  vi.stubEnv('FENCELINE_HOME', home).stubEnv('FENCELINE_URL', '').stubEnv('FENCELINE_TOKEN', '');
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

test('options win over the environment, which wins over the file', () => {
  expect(locate({})).toEqual({});
  write(JSON.stringify(file));
  expect(locate({})).toEqual({ url: `${file.url}/`, token: 'from-file' });
  vi.stubEnv('FENCELINE_URL', 'http://env.test').stubEnv('FENCELINE_TOKEN', 'from-env');
  expect(locate({})).toEqual({ url: 'http://env.test', token: 'from-env' });
  expect(locate({ url: 'http://given.test', token: 'given' })).toEqual({ url: 'http://given.test', token: 'given' });
});

test.each(['http://127.0.0.1:7501', 'https://127.0.0.1:7500', 'http://other.test:7500', `${file.url}/elsewhere`])(
  "the file's token does not go to %s",
  (url) => {
    write(JSON.stringify(file));
    expect(locate({ url })).toEqual({ url });
    vi.stubEnv('FENCELINE_URL', url);
    expect(locate({})).toEqual({ url });
  },
);

test("the file's token goes to the file's address when that is named", () => {
  write(JSON.stringify(file));
  expect(locate({ url: file.url }).token).toBe('from-file');
});

test('a file saved with a byte order mark and CRLF reads like a clean one', () => {
  write(`\uFEFF${JSON.stringify(file, null, 2).replaceAll('\n', '\r\n')}\r\n\r\n`);
  expect(locate({}).token).toBe('from-file');
});

test('a broken file is named, and not quoted', () => {
  write('{"token": from-file}');
  expect(() => locate({})).toThrow(/connection\.json is not JSON/);
  expect(() => locate({})).not.toThrow(/from-file/);
});
