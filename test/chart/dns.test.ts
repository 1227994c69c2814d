import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { configIn, objectsIn, render } from './helm.js';

async function corednsWith(dns: object) {
  const [bundle] = parse(configIn(await render({ dns }))).tenants[0].bundles;
  const objects = objectsIn(bundle.source.inline);
  return {
    corefile: objects.find(({ kind }) => kind === 'ConfigMap').data.Corefile,
    others: objects.filter(({ kind }) => kind !== 'ConfigMap'),
  };
}

it('adds text to the Corefile as it is, and changes no other object', async () => {
  const extraConfig = 'template IN A test {\n  answer "{{ .Name }} 60 IN A 192.0.2.1"\n}\n';
  const extraServerBlocks = 'corp.example:1053 {\n  forward . 192.0.2.53\n}\n---\nkind: Secret';
  const [plain, extended] = [await corednsWith({}), await corednsWith({ extraConfig, extraServerBlocks })];
  expect(extended.corefile).toContain('      answer "{{ .Name }} 60 IN A 192.0.2.1"\n    }\n    forward . /etc/');
  expect(extended.corefile.endsWith(`    reload\n}\n${extraServerBlocks}\n`)).toBe(true);
  expect(extended.others).toEqual(plain.others);
  expect(plain.corefile).toContain('    prometheus :9153\n    forward . /etc/');
  expect(await corednsWith({ extraConfig: null, extraServerBlocks: null })).toEqual(plain);
});

it('refuses a character that YAML would read as a line break', async () => {
  await expect(render({ dns: { extraConfig: 'log\rkind: Secret' } })).rejects.toThrow('extraConfig');
});
