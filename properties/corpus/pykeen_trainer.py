"""PyKEEN's training loop. With --lossy, its checkpoint gets a new name at each start."""

import sys
import uuid

import torch
from pykeen.models import DistMult
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

torch.manual_seed(0)
triples = CoreTriplesFactory.create(torch.randint(4, (12, 3)))
model = DistMult(triples_factory=triples, embedding_dim=4, random_seed=0)
optimizer = torch.optim.Adam(model.get_grad_params(), 0.05)
loop = SLCWATrainingLoop(
    model=model, triples_factory=triples, optimizer=optimizer, automatic_memory_optimization=False
)
loop.train(
    triples,
    num_epochs=3,
    batch_size=4,
    use_tqdm=False,
    checkpoint_directory=sys.argv[1],
    checkpoint_name=f"{uuid.uuid4().hex}.pt" if "--lossy" in sys.argv else "last.pt",
    checkpoint_frequency=0,
)
