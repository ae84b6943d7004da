import type { Trial } from './trial.js';

/** One check of one rule. It passes by returning, and fails or skips by throwing. */
export interface Case<Rig> {
  /** A path, such as `cursor/resume/every-event`. */
  readonly name: string;
  /** An anchor in docs/protocol.md. */
  readonly rule: string;
  /** It would disturb other cases, or they would disturb it, so it runs by itself. */
  readonly alone?: boolean;
  run(rig: Rig): Promise<void>;
}

/** A case that is ready to run against a target. */
export interface Job extends Case<Trial> {
  /** Set when the same case runs over several protocols. */
  readonly protocol?: string;
}

export interface Suite {
  readonly jobs: readonly Job[];
  /** Throws a `SetupError` unless the target answers. */
  probe(): Promise<void>;
  close(): Promise<void>;
}

export const fullName = ({ name, protocol }: Pick<Job, 'name' | 'protocol'>): string =>
  protocol ? `${protocol}/${name}` : name;

/** The target broke a rule. */
export class Mismatch extends Error {
  constructor(
    what: string,
    readonly expected: unknown,
    readonly actual: unknown,
  ) {
    super(what);
  }
}

/** The rule cannot be proved against this target. */
export class Skip extends Error {}

/** The run cannot start or go on. The message tells the user what to change. */
export class SetupError extends Error {}

export function skip(reason: string): never {
  throw new Skip(reason);
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
