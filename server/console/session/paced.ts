const TICK_MS = 40;
/** More calls than this in a tick are a run's past being replayed, which nobody can read as it goes by. */
const FLOOD = 50;
const MAX_SKIPS = 25;

/** Gathers calls into one `draw` a tick, or one a second during a flood. The last call is always drawn. */
export function paced(draw: () => void): () => void {
  let calls = 0;
  let due = false;
  function tick(skips: number): void {
    due = calls > FLOOD && skips < MAX_SKIPS;
    calls = 0;
    if (due) setTimeout(tick, TICK_MS, skips + 1);
    else draw();
  }
  return () => {
    calls++;
    if (!due) setTimeout(tick, TICK_MS, 0);
    due = true;
  };
}
