import { type ReactNode, useState } from 'react';
import { number } from './format.js';
import { scrollRegion } from './list.js';

const FIRST_CHARS = 20_000;

/** Text as it is. A long one is laid out only on request. */
export function Code({ label, text }: { label: string; text: string }): ReactNode {
  const [whole, setWhole] = useState(false);
  return (
    <>
      <pre className="code" {...scrollRegion(label)}>
        {whole ? text : text.slice(0, FIRST_CHARS)}
      </pre>
      {!whole && text.length > FIRST_CHARS && (
        <button type="button" onClick={() => setWhole(true)}>
          Show the other {number(text.length - FIRST_CHARS)} characters
        </button>
      )}
    </>
  );
}
