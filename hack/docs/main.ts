// Writes the generated parts of the reference pages. A test fails when they are out of date.
import { writeFileSync } from 'node:fs';
import { absolutePath, generate, GENERATED_FILES } from './generated-files.js';

for (const file of GENERATED_FILES) writeFileSync(absolutePath(file), await generate(file));
