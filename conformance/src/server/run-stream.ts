import type { Accepted, Dispatch, PermissionRequest, RunFrame, Waiting } from '#proto';
import { WaitReason } from '#proto';
import { Mismatch } from '../runner/case.js';
import { equal, present } from '../runner/expect.js';
import { Inbox } from '../wire/inbox.js';
import { checkOrder, type Kind, outline } from './outline.js';

type Values = { [K in Kind as K['case'] & string]: K['value'] };

/** A RunAgent or WatchRun stream. */
export class RunStream extends Inbox<RunFrame> {
  get events(): Kind[] {
    return this.items.flatMap(({ kind }) => (kind.case === 'event' ? [kind.value.kind] : []));
  }

  get cursors(): string[] {
    return this.items.filter(({ kind }) => kind.case === 'event').map(({ cursor }) => cursor);
  }

  get dispatches(): Dispatch[] {
    return this.items.flatMap(({ kind }) => (kind.case === 'dispatch' ? [kind.value] : []));
  }

  get waits(): Waiting[] {
    return this.items.flatMap(({ kind }) => (kind.case === 'waiting' ? [kind.value] : []));
  }

  get outline(): string[] {
    return outline(this.events);
  }

  /** The text since the last step_start, which voids or follows all text before it. */
  get text(): string {
    const { events } = this;
    const latest = events.slice(events.findLastIndex((event) => event.case === 'stepStart') + 1);
    return latest.map((event) => (event.case === 'textDelta' ? event.value.delta : '')).join('');
  }

  /** Only after `accepted()` or any later wait. */
  get ids(): Accepted {
    const first = this.items[0]?.kind;
    if (first?.case !== 'accepted') throw new Mismatch('the first frame', 'accepted', first?.case);
    return first.value;
  }

  all<K extends keyof Values>(kind: K): Values[K][] {
    return this.events.flatMap((event) => (event.case === kind ? [event.value as Values[K]] : []));
  }

  async accepted(): Promise<Accepted> {
    await this.next('the first frame', () => this.items[0]);
    return this.ids;
  }

  event<K extends keyof Values>(kind: K, index = 0): Promise<Values[K]> {
    return this.next(`${kind} event ${index + 1}`, () => this.all(kind)[index]);
  }

  dispatch(index = 0): Promise<Dispatch> {
    return this.next(`dispatch ${index + 1}`, () => this.dispatches[index]);
  }

  waiting(reason: WaitReason): Promise<Waiting> {
    return this.next(`a waiting frame for ${WaitReason[reason]}`, () =>
      this.waits.find((wait) => wait.reason === reason),
    );
  }

  /** Waits for the frame on which a caller would ask a person. */
  async asked(): Promise<PermissionRequest> {
    return present('the request in the waiting frame', (await this.waiting(WaitReason.APPROVAL)).permissionRequest);
  }

  /** Waits for the end of a stream that began at the run's start, and checks the order of its events. */
  async finished(): Promise<this> {
    await this.closed();
    checkOrder(this.events);
    return this;
  }

  /** As `finished`, and the last line of the outline must be `ending`. */
  async endsWith(ending: string): Promise<this> {
    await this.finished();
    equal('how the run ended', this.outline.at(-1), ending);
    return this;
  }

  /** Waits for something that must come before the stream ends. */
  async next<Found>(what: string, look: () => Found | undefined): Promise<Found> {
    const found = await this.watch(what, look);
    if (found !== undefined) return found;
    throw this.error ?? new Mismatch('the stream', what, `its end, after: ${this.outline.join(', ')}`);
  }
}
