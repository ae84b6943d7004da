import type { ReactNode } from 'react';

const KEY = 'fenceline.theme';
const { dataset } = document.documentElement;

dataset.theme = localStorage.getItem(KEY) ?? '';

/** Switching back to the system's theme follows the system again. */
function toggle(): void {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  dataset.theme = dataset.theme === opposite ? '' : opposite;
  localStorage.setItem(KEY, dataset.theme);
}

export function ThemeButton(): ReactNode {
  return (
    <button type="button" className="quiet" onClick={toggle} aria-label="Switch between light and dark">
      <span className="half-moon" />
    </button>
  );
}
