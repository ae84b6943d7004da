// One contender's turn, in a process of its own. Prints a line of JSON for each workload.
import { Workloads } from './workloads.mjs';

const setting = JSON.parse(process.argv[2]);
process.once('SIGTERM', () => process.exit(1));
const contender = await (await import(`../contenders/${setting.family}.mjs`)).start(setting);
const workloads = new Workloads(contender, setting);
for (const workload of setting.workloads) {
  const needsServer = workload === 'idle' || workload === 'crowd';
  if (!needsServer || contender.serverPid)
    console.log(JSON.stringify({ workload, figures: await workloads[workload]() }));
}
await contender.stop();
process.exit(0);
