import { expect, it } from 'vitest';
import { normalize } from '../../src/compare/normalize.js';
import { FieldOwnership } from '../../src/compare/ownership.js';
import { shapeFromOpenApi } from '../../src/compare/shape.js';
import { liveObjectTransform } from '../../src/converge/decide/cached-form.js';
import { parsePaths } from '../../src/json/path.js';

function podOf(name: string, value: string): any {
  const container = { 'f:image': {}, 'f:env': { [`k:{"name":"${value}"}`]: {} } };
  const fieldsV1 = { 'f:spec': { 'f:containers': { 'k:{"name":"app"}': container } } };
  return {
    metadata: { name, managedFields: [{ manager: 'vcsync', fieldsV1 }] },
    spec: { containers: [{ name: 'app', image: name, env: [{ name: value, value }] }] },
  };
}

it('copies share a list only where it is the same, and keep all their values and every other owner', () => {
  const sources = [podOf('a', 'one'), podOf('b', 'one'), podOf('c', 'two')];
  const cached: any[] = structuredClone(sources).map(liveObjectTransform(parsePaths('spec.containers[*].env')));
  expect(cached.map(({ spec }) => spec)).toEqual(sources.map(({ spec }) => spec));
  expect(cached[0].spec.containers[0].env).toBe(cached[1].spec.containers[0].env);
  expect(cached[0].metadata.managedFields).toEqual(cached[2].metadata.managedFields);
  const app: any = { identity: { name: 'app' } };
  expect(new FieldOwnership(cached[2].metadata.managedFields).isOurs(['spec', 'containers', app, 'image'])).toBe(true);
});

it('a list that was normal once is normalized again, unless it is frozen and the shape is the same', () => {
  const of = { group: '', version: 'v1', kind: 'Thing' };
  const shapeWith = (field: string) => {
    const list = { type: 'array', items: { type: 'object', properties: { [field]: { type: 'string' } } } };
    const Thing = { type: 'object', 'x-kubernetes-group-version-kind': [of], properties: { list } };
    return shapeFromOpenApi({ Thing }, of)!;
  };
  const [shape, other] = [shapeWith('a'), shapeWith('b')];
  const open: any[] = [{ a: '1' }];
  normalize({ list: open }, shape);
  open.push({ a: '2', unknown: true });
  expect(normalize({ list: open }, shape)).toEqual({ list: [{ a: '1' }, { a: '2' }] });
  const list: any = Object.freeze([{ a: '1' }]);
  const results = [shape, shape, other, other].map((one) => normalize({ list }, one).list);
  expect(results).toEqual([list, list, [{}], [{}]]);
  expect(results[1]).toBe(list);
});
