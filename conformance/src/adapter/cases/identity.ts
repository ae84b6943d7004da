import { Code } from '@connectrpc/connect';
import { skip } from '../../runner/case.js';
import { equal, failsWith, ok, parseJson, present } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import type { AdapterCase } from '../rig.js';

const badTokens = { 'missing-token': undefined, 'wrong-token': 'conformance-wrong-token' };

export const identityCases: AdapterCase[] = [
  {
    name: 'info/names-the-model',
    rule: 'adapter-info',
    async run(t) {
      const info = present('info', (await t.model.getInfo({})).info);
      present('info.name', info.name);
      present('info.adapter', info.adapter);
      const params = parseJson('info.params_json', info.paramsJson || '{}');
      ok('info.params_json', params?.constructor === Object, 'an object', params);
    },
  },
  {
    name: 'info/is-stable',
    rule: 'adapter-info',
    async run(t) {
      equal('a second GetInfo', (await t.model.getInfo({})).info, t.bench.info);
    },
  },
  ...Object.entries(badTokens).flatMap(([name, token]): AdapterCase[] => [
    {
      name: `auth/${name}/send`,
      rule: 'adapter-auth',
      async run(t) {
        const sending = t.send({ client: t.withToken(token) });
        await sending.settled();
        sending.requestsMade(0);
        await failsWith(sending.closed(), Code.Unauthenticated);
      },
    },
    {
      name: `auth/${name}/get-info`,
      rule: 'adapter-auth',
      async run(t) {
        await failsWith(t.withToken(token).getInfo({}), Code.Unauthenticated);
      },
    },
    {
      name: `auth/${name}/cancel`,
      rule: 'adapter-auth',
      async run(t) {
        await failsWith(t.withToken(token).cancel({ requestId: unique() }), Code.Unauthenticated);
      },
    },
    {
      name: `auth/${name}/lookup`,
      rule: 'adapter-auth',
      async run(t) {
        if (!t.bench.info.lookup) skip('The adapter declares no lookup.');
        await failsWith(t.withToken(token).lookup({ requestId: unique() }), Code.Unauthenticated);
      },
    },
  ]),
];
