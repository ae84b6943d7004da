// A workflow for each run and a step for each call, in the caller's process. No deltas are delivered.
import { DBOS } from '@dbos-inc/dbos-sdk';
import { plainLoop } from './plain-loop.mjs';

export async function start(setting) {
  const loop = plainLoop(setting);
  const asStep = (name, work) => DBOS.runStep(work, { name });
  const workflow = DBOS.registerWorkflow((prompt) => loop(prompt, asStep), { name: 'loop' });
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: `${setting.databaseUrl}?sslmode=disable`,
    logLevel: 'error',
    enableOTLP: false,
  });
  await DBOS.launch();
  return { streams: false, run: (prompt) => workflow(prompt), stop: () => DBOS.shutdown() };
}
