import type { Queryable } from './database.js';

export interface SessionSummary {
  readonly id: string;
  readonly agent: string;
  readonly turns: number;
  readonly activeTurn: number | null;
  readonly metadata: Record<string, string>;
  readonly createdAt: Date;
  readonly updatedAt: Date;
}

const COLUMNS = `id, agent, turns, active_turn as "activeTurn", metadata, created_at as "createdAt",
  updated_at as "updatedAt"`;

export async function summarizeSession(database: Queryable, key: string): Promise<SessionSummary | undefined> {
  const [row] = await database.query<SessionSummary>(`select ${COLUMNS} from fenceline.sessions where key = $1`, [key]);
  return row;
}
