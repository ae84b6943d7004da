import type { Reporter, TestModule } from 'vitest/node';

/** Names every skipped test. In CI, which has all that the tests need, a skip fails the run. */
export class NoSkips implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const skipped = modules.flatMap((module) => [...module.children.allTests('skipped')]);
    for (const test of skipped) console.warn(`Skipped: ${test.module.relativeModuleId} > ${test.fullName}`);
    if (skipped.length > 0 && process.env.FENCELINE_TEST_POSTGRES) process.exitCode = 1;
  }
}
