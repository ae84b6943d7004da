import { loadConfig } from '../config/config.js';
import { configJsonSchema } from '../config/schema.js';
import { line } from '../printable.js';
import { print } from './terminal.js';

export async function checkConfig(file: string): Promise<void> {
  await loadConfig({ config: file }, process.env);
  print(`${line(file)} is valid`);
}

export const printSchema = (): void => print(JSON.stringify(configJsonSchema(), undefined, 2));
