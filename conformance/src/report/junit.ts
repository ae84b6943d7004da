import { type CaseReport, explain, type Report } from './report.js';

const escapeXml = (text: string): string => text.replace(/[<>&"]/g, (char) => `&#${char.charCodeAt(0)};`);

const attributes = (values: Record<string, string | number>): string =>
  Object.entries(values)
    .map(([name, value]) => ` ${name}="${escapeXml(String(value))}"`)
    .join('');

function outcome(report: CaseReport): string {
  const { status, message = '' } = report;
  if (status === 'passed') return '';
  if (status === 'skipped') return `<skipped${attributes({ message })}/>`;
  if (status === 'known_failing') return `<skipped${attributes({ message: `Known to fail: ${message}` })}/>`;
  const tag = status === 'failed' ? 'failure' : 'error';
  return `<${tag}${attributes({ message })}>${escapeXml(explain(report).join('\n'))}</${tag}>`;
}

export function toJunit({ target, counts, cases, durationMs }: Report): string {
  const suite = attributes({
    name: target,
    tests: cases.length,
    failures: counts.failed,
    errors: counts.error,
    skipped: counts.skipped + counts.known_failing,
    time: durationMs / 1000,
  });
  const testCases = cases.map((report) => {
    const identity = attributes({ name: report.name, classname: report.rule, time: report.durationMs / 1000 });
    return `<testcase${identity}>${outcome(report)}</testcase>`;
  });
  return ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuite${suite}>`, ...testCases, '</testsuite>', ''].join('\n');
}
