import { describe, expect, it } from 'vitest';
import { pathIn } from '../../src/bundle/manifest/field-line.js';
import { objectOf } from './fixtures.js';

const object = objectOf('v1', 'Thing', 'a', {
  stringData: { 'tls.key': 'x' },
  spec: { containers: [{ image: 'a' }, { image: 'b', ports: [{ port: 1 }] }] },
});

describe('the place of a field in a manifest', () => {
  it.each([
    ['spec.containers[1].image', ['spec', 'containers', 1, 'image']],
    ['spec.containers[*].ports[*].port', ['spec', 'containers', 1, 'ports', 0, 'port']],
    ['spec.containers[*].image', ['spec', 'containers']],
    ['spec.containers[0].name', ['spec', 'containers', 0]],
    ['data[tls.key]', ['stringData', 'tls.key']],
    ['data["tls.key"]', ['stringData', 'tls.key']],
    ['constructor.name', []],
    ['', []],
  ])('is as much of %j as is certain', (field, path) => {
    expect(pathIn(object, field)).toEqual(path);
  });
});
