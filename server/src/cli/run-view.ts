import type { AgentEvent } from '#client';
import { json, line, prose } from '../printable.js';
import { note, print, shorten, styled } from './terminal.js';

export interface RunView {
  show(event: AgentEvent): void;
  /** Finishes the output, however the run ended. */
  end(): void;
}

export const jsonView = (): RunView => ({ show: (event) => print(json(event)), end() {} });

const DETAIL_CHARS = 200;

/**
 * A terminal gets text as it comes. A pipe cannot take back the text of an attempt that is voided, so it gets the
 * answer once that is final, and the text of earlier steps goes to stderr.
 */
export class TextView implements RunView {
  private held = '';
  private stepHasText = false;
  /** What the cursor is in the middle of a line of. */
  private open?: 'text_delta' | 'thinking';

  show(event: AgentEvent): void {
    if (event.type === 'text_delta' || event.type === 'thinking') {
      this.write(event.type, prose(event.delta));
      return;
    }
    this.endLine();
    if (event.type === 'step_start') this.startStep();
    else if (event.type === 'step_end') this.stepHasText = false;
    else if (event.type === 'tool_call') detail(`→ ${event.tool} ${json(event.input)}`);
    else if (event.type === 'tool_result') detail(`← ${json(event.output)}`);
    else if (event.type === 'tool_error') detail(`✗ ${event.error.code}: ${event.error.message}`);
    else if (event.type === 'done') this.printAnswer(this.held);
    else if (event.type === 'error') this.printAnswer(prose(event.error.partialText));
  }

  end(): void {
    this.endLine();
    this.setAside();
  }

  private startStep(): void {
    if (this.stepHasText) {
      this.held = '';
      if (process.stdout.isTTY) note('The reply above was cut off. It starts again:', 'yellow');
    }
    this.stepHasText = false;
    this.setAside();
  }

  private setAside(): void {
    if (this.held) note(this.held);
    this.held = '';
  }

  private printAnswer(text: string): void {
    if (text && !process.stdout.isTTY) print(text.replace(/\n$/, ''));
    this.held = '';
  }

  private write(kind: 'text_delta' | 'thinking', text: string): void {
    if (kind === 'text_delta') this.stepHasText = true;
    if (!process.stdout.isTTY) {
      if (kind === 'text_delta') this.held += text;
      return;
    }
    if (this.open !== kind) this.endLine();
    process.stdout.write(kind === 'thinking' ? styled(process.stdout, 'dim', text) : text);
    if (text) this.open = text.endsWith('\n') ? undefined : kind;
  }

  private endLine(): void {
    if (this.open) print('');
    this.open = undefined;
  }
}

const detail = (text: string): void => note(line(shorten(text, DETAIL_CHARS)));
