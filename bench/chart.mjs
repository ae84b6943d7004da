// Draws docs/performance.svg from the file that `run.mjs --json` wrote.
import { readFileSync } from 'node:fs';
import { medianFigure, show } from './harness/report.mjs';

const { samples } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const names = [...new Set(samples.map(({ name }) => name))];
const panels = [
  { title: 'Steps per second (more is better)', figure: 'stepsPerSecond', left: 110 },
  { title: 'CPU ms per step (less is better)', figure: 'cpuMs', left: 450 },
];
const BAR_WIDTH = 260;
const rowTop = (row) => 40 + row * 28;

function panel({ title, figure, left }) {
  const values = names.map((name) => medianFigure(samples, name, 'throughput', figure));
  const bars = values.map((value, row) => {
    const width = Math.round((value / Math.max(...values)) * BAR_WIDTH);
    const fill = names[row] === 'fenceline' ? '#2563eb' : '#9ca3af';
    const bar = `<rect x="${left}" y="${rowTop(row)}" width="${width}" height="20" fill="${fill}"/>`;
    return `${bar}<text x="${left + width + 6}" y="${rowTop(row) + 15}">${show(value)}</text>`;
  });
  return [`<text x="${left}" y="26" font-weight="bold">${title}</text>`, ...bars].join('\n');
}

console.log(`<svg xmlns="http://www.w3.org/2000/svg" width="780" height="${rowTop(names.length) + 8}" font-family="sans-serif" font-size="13">
<title>Throughput and CPU time of each contender</title>
<rect width="100%" height="100%" fill="white"/>
${names.map((name, row) => `<text x="100" y="${rowTop(row) + 15}" text-anchor="end">${name}</text>`).join('\n')}
${panels.map(panel).join('\n')}
</svg>`);
