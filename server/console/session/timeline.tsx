import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { VList } from 'virtua';
import { type Attempt, AttemptOutcome, type Run, type TimelineItem, WaitReason } from '#proto';
import { live, POLL_MS, queries } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import { counted, duration, msOf, usageText, words } from '../ui/format.js';
import { scrollRegion } from '../ui/list.js';
import { Empty, Pending } from '../ui/page.js';
import { RunStatus, type Tone } from '../ui/status.js';
import { type Stretch, timeScale } from './time-scale.js';

interface Reading {
  readonly run?: Run;
  readonly items: readonly TimelineItem[];
  /** Where the next read starts: at the first page that is unread or can still grow. */
  readonly from: { readonly pageToken: string; readonly count: number };
  readonly more: boolean;
}

async function readOn(runId: string, before: Reading | undefined): Promise<Reading> {
  const from = before?.from ?? { pageToken: '', count: 0 };
  const page = await api().agents.getRun({ runId, timeline: true, pageToken: from.pageToken });
  const items = [...(before?.items.slice(0, from.count) ?? []), ...page.timeline];
  const more = page.nextPageToken !== '';
  return { run: page.run, items, more, from: more ? { pageToken: page.nextPageToken, count: items.length } : from };
}

export function Timeline({ runId }: { runId: string }): ReactNode {
  const { data, error } = useQuery<Reading>({
    ...live('timeline', runId),
    queryFn: ({ queryKey }) => readOn(runId, queries.getQueryData(queryKey)),
    refetchInterval: ({ state }) => (state.data?.more && !state.error ? 50 : !state.data?.run?.finishedAt && POLL_MS),
    structuralSharing: false,
  });
  if (!data?.run) return <Pending error={error} />;
  const { run, items } = data;
  const whole = { startMs: msOf(run.createdAt), endMs: msOf(run.finishedAt) };
  const stretchOf = ({ startedAt, endedAt }: TimelineItem): Stretch => ({
    startMs: msOf(startedAt),
    endMs: endedAt ? msOf(endedAt) : whole.endMs,
  });
  const { at, longestMs } = timeScale(
    whole,
    items.filter(({ kind }) => kind.case !== 'wait').map(stretchOf),
    items.filter(({ kind }) => kind.case === 'wait').map(stretchOf),
  );
  return (
    <>
      <div className="timeline-head">
        <h2>Turn {run.turn}</h2>
        <RunStatus run={run} />
        <div className="facts">
          <span>{counted(run.steps, 'step')}</span>
          <span>{duration(whole.endMs - whole.startMs)}</span>
          <span>{usageText(run.usage)}</span>
        </div>
      </div>
      {items.length === 0 ? (
        <Empty title="No steps" />
      ) : (
        <VList data={items} {...scrollRegion('Steps')}>
          {(item, position) => {
            const { step, kind } = item;
            const { startMs, endMs } = stretchOf(item);
            const [tone, label, detail] = describe(item);
            const lasts = kind.case === 'attempt' || kind.case === 'tool' || kind.case === 'wait';
            const tookMs = endMs - startMs;
            return (
              <div key={position} className={`moment ${tone}`}>
                {step > 0 && step !== items[position - 1]?.step && <h3 className="caption">Step {step}</h3>}
                <span className="label">{label}</span>
                <span className="track">
                  <i
                    className={tookMs > longestMs ? 'shortened' : undefined}
                    style={{ left: `${100 * at(startMs)}%`, right: `${100 * (1 - at(endMs))}%` }}
                  />
                </span>
                <span className="took">{lasts && duration(tookMs)}</span>
                {detail && <span className="detail">{detail}</span>}
              </div>
            );
          }}
        </VList>
      )}
    </>
  );
}

type Description = [tone: Tone, label: string, detail?: string];

function describe({ kind, endedAt }: TimelineItem): Description {
  switch (kind.case) {
    case 'attempt':
      return describeAttempt(kind.value);
    case 'tool': {
      const { tool, errorCode } = kind.value;
      return errorCode ? ['bad', tool, words(errorCode)] : [endedAt ? 'good' : 'busy', tool];
    }
    case 'wait':
      return ['warn', `Wait for ${words(WaitReason[kind.value.reason])}`];
    case 'decision': {
      const { approved, reason, by } = kind.value;
      return [approved ? 'good' : 'bad', approved ? 'Approved' : 'Denied', `by ${by}${reason && `: ${reason}`}`];
    }
    case 'takeover':
      return ['warn', 'Takeover', `a node took the run over, in epoch ${kind.value.epoch}`];
    case 'abort':
      return ['plain', 'Abort', kind.value.by && `by ${kind.value.by}`];
    default:
      return ['plain', 'Something newer than this console'];
  }
}

function describeAttempt({ outcome, summary, recovered, code, message, billed }: Attempt): Description {
  const label = summary ? 'Summary' : 'Model';
  if (!outcome || outcome === AttemptOutcome.SUCCEEDED) return ['busy', label, recovered ? 'found by a lookup' : ''];
  const what = outcome === AttemptOutcome.UNKNOWN ? 'reply lost' : words(code || AttemptOutcome[outcome]);
  const tone = outcome === AttemptOutcome.ABORTED ? 'plain' : 'bad';
  return [tone, label, `${what}${billed ? ', may be billed' : ''}${message && `: ${message}`}`];
}
