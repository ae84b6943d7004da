import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { useLocation } from 'wouter';
import type { NamedAgent } from '#proto';
import { allPages } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import { type Draft, startRun } from '../api/start-run.js';
import { Composer } from '../ui/composer.js';
import { useParam } from '../ui/filter.js';
import { Page, Pending } from '../ui/page.js';

interface Offer {
  readonly agents: readonly NamedAgent[];
  readonly models: readonly string[];
  readonly providers: readonly string[];
  readonly defaultModel: string;
}

async function readOffer(): Promise<Offer> {
  const { host } = api();
  const [{ models, providers, defaultModel }, agents] = await Promise.all([
    host.listModels({ pageSize: 500 }),
    allPages((pageToken) => host.listAgents({ pageToken }).then((page) => ({ ...page, items: page.agents }))),
  ]);
  return { agents, providers, defaultModel, models: [...new Set([defaultModel, ...models.map(({ name }) => name)])] };
}

export function TryPage(): ReactNode {
  const { data, error } = useQuery({ queryKey: ['offer'], queryFn: readOffer });
  return <Page title="Try an agent">{data ? <TryForm {...data} /> : <Pending error={error} />}</Page>;
}

function TryForm({ agents, models, providers, defaultModel }: Offer): ReactNode {
  const [, navigate] = useLocation();
  const [agent, setAgent] = useParam('agent');
  const [model, setModel] = useParam('model');
  const [systemPrompt, setSystemPrompt] = useState('');

  async function send(draft: Draft): Promise<void> {
    const settings = { model: model.trim() || defaultModel, systemPrompt: systemPrompt || undefined };
    const { sessionId } = await startRun(draft, agent ? { agent } : { settings });
    navigate(`/sessions/${sessionId}`, { state: 'chatting' });
  }

  const choice = (name: string, title: string, text: string): ReactNode => (
    <label className="choice" key={name}>
      <input type="radio" name="agent" checked={agent === name} onChange={() => setAgent(name)} />
      <strong>{title}</strong>
      <span className="muted">{text}</span>
    </label>
  );
  return (
    <div className="scroll">
      <div className="stack">
        <fieldset className="choices" aria-label="Who answers">
          {choice('', 'A model', 'With no tools, and a system prompt of your own')}
          {agents.map(({ name, description, settings }) => choice(name, name, description || (settings?.model ?? '')))}
        </fieldset>
        {!agent && (
          <>
            <label className="field">
              Model
              <input
                list="models"
                placeholder={defaultModel}
                value={model}
                onChange={(e) => setModel(e.target.value)}
              />
              <span className="muted">
                <code>scripted</code> needs no key, and echoes you.{' '}
                {providers.length > 0
                  ? `The server has a key for ${providers.join(' and ')}: name any model as provider/name.`
                  : 'For real models, start the server with ANTHROPIC_API_KEY or OPENAI_API_KEY.'}
              </span>
            </label>
            <datalist id="models">
              {models.map((name) => (
                <option key={name} value={name} />
              ))}
            </datalist>
            <label className="field">
              System prompt
              <textarea rows={3} value={systemPrompt} onChange={(e) => setSystemPrompt(e.target.value)} />
            </label>
          </>
        )}
        <Composer send={send} />
      </div>
    </div>
  );
}
