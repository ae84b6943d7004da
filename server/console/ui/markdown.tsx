/** Markdown becomes elements and never HTML, so HTML in the text is shown as text. */
import { Lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import { createElement, Fragment, memo, type ReactNode } from 'react';

/** Parsing more than this on every delta would freeze the page. */
const MAX_CHARS = 50_000;

/** A relative link would lead into the console, so it stays text too. */
const SAFE_URL = /^(https?:\/\/|mailto:)/i;

const wrappers = { paragraph: 'p', blockquote: 'blockquote', list_item: 'li', strong: 'strong', em: 'em', del: 'del' };

export const Markdown = memo(({ text }: { text: string }): ReactNode => {
  const drawn = text.length <= MAX_CHARS && parse(text);
  return <div className={drawn ? 'markdown' : 'markdown verbatim'}>{drawn || text}</div>;
});

function parse(text: string): ReactNode {
  try {
    return within(Fragment, Lexer.lex(text));
  } catch {
    // Deep enough nesting overflows the stack.
    return undefined;
  }
}

const within = (tag: string | typeof Fragment, tokens: readonly Token[], props?: object): ReactNode =>
  createElement(tag, props, ...(tokens as MarkedToken[]).map(draw));

function draw(token: MarkedToken): ReactNode {
  switch (token.type) {
    case 'text':
      return token.tokens ? within(Fragment, token.tokens) : token.text.replace(/&#?\w+;/g, decodeEntity);
    case 'paragraph':
    case 'blockquote':
    case 'list_item':
    case 'strong':
    case 'em':
    case 'del':
      return within(wrappers[token.type], token.tokens);
    case 'heading':
      // A model's headings rank below the page's.
      return within(`h${Math.min(token.depth + 1, 6)}`, token.tokens);
    case 'list':
      return within(token.ordered ? 'ol' : 'ul', token.items, token.ordered ? { start: token.start } : {});
    case 'table':
      return drawTable(token);
    case 'link':
      return link(token.href, within(Fragment, token.tokens));
    case 'image':
      // Loading it would tell its host whatever a model had put in the address.
      return link(token.href, `[image: ${token.text || token.href}]`);
    case 'code':
      return <pre>{token.text}</pre>;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'checkbox':
      return token.checked ? '☑ ' : '☐ ';
    case 'br':
    case 'hr':
      return createElement(token.type);
    case 'escape':
      return token.text;
    case 'html':
      return token.block ? <p className="verbatim">{token.raw.trim()}</p> : token.raw;
    default:
      return null;
  }
}

function drawTable({ header, rows }: Tokens.Table): ReactNode {
  const row = (tag: string, cells: readonly Tokens.TableCell[]): ReactNode =>
    createElement(
      'tr',
      null,
      ...cells.map(({ tokens, align }) => within(tag, tokens, { style: { textAlign: align } })),
    );
  return (
    <table>
      <thead>{row('th', header)}</thead>
      {createElement('tbody', null, ...rows.map((cells) => row('td', cells)))}
    </table>
  );
}

function link(href: string, text: ReactNode): ReactNode {
  if (!SAFE_URL.test(href)) return text;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {text}
    </a>
  );
}

const decodeEntity = (entity: string): string =>
  new DOMParser().parseFromString(entity, 'text/html').body.textContent || ' ';
