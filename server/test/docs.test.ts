import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { marked } from 'marked';
import { expect, test } from 'vitest';
import { packagePath } from '../src/package-path.js';

const pages = execFileSync('git', ['ls-files', '*.md'], { cwd: packagePath('.'), encoding: 'utf8' })
  .trim()
  .split('\n');

function tokensOf(page, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(readFileSync(packagePath(page), 'utf8')), (token) => void found.push(token));
  return found.filter(({ type }) => types.includes(type));
}

/** As GitHub makes them. */
const anchorsOf = (page) =>
  tokensOf(page, 'heading').map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page) =>
  tokensOf(page, 'link', 'image')
    .map(({ href }) => href)
    .filter((href) => !/^https?:/.test(href));

test.for(pages)('every link in %s leads somewhere', (page) => {
  const dead = linksOf(page).filter((href) => {
    const [file, anchor] = href.split('#');
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(packagePath(target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(dead).toEqual([]);
});

test('the README links to every page of the manual', () => {
  expect(linksOf('README.md')).toEqual(expect.arrayContaining(pages.filter((page) => page.startsWith('docs/'))));
});
