import type { ReactNode } from 'react';
import { useSearchParams } from 'wouter';

/** A value that is kept in the address, so that the view can be linked to. */
export function useParam(name: string): [string, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  const set = (value: string): void => {
    const next = new URLSearchParams(params);
    if (value) next.set(name, value);
    else next.delete(name);
    setParams(next, { replace: true });
  };
  return [params.get(name) ?? '', set];
}

export function TextFilter({ name, label }: { name: string; label: string }): ReactNode {
  const [value, set] = useParam(name);
  return (
    <input type="search" aria-label={label} placeholder={label} value={value} onChange={(e) => set(e.target.value)} />
  );
}
