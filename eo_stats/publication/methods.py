"""The names of the methods of estimation, and what each does."""

from typing import NamedTuple

from eo_stats.core.languages import Names, both


class Method(NamedTuple):
    """A value of the column `method`: its name in French, and a sentence or two on it."""

    french_name: str
    description: Names


_PANEL = both(
    "Change is measured on points labelled at both dates, never between two maps.",
    "Les évolutions sont mesurées sur les points observés aux deux dates, jamais entre deux cartes.",
)
_UNCONFIRMED = both(
    "Some apparent changes have been read only once. A wrong label at either date adds to gross change.",
    "Certains changements apparents n'ont été lus qu'une fois. Une erreur à l'une des dates gonfle les flux bruts.",
)
METHODS = {
    "stratified": Method(
        "stratifié",
        both(
            "Each sampled point stands for an equal part of its stratum (Stehman, 2014).",
            "Chaque point de l'échantillon représente une part égale de sa strate (Stehman, 2014).",
        ),
    ),
    "cluster": Method(
        "par grappes",
        both(
            "Points are weighted by their design, and the variance is taken between clusters.",
            "Les points sont pondérés selon le plan de sondage, et la variance est calculée entre grappes.",
        ),
    ),
    "regression": Method(
        "régression",
        both(
            "The map's probabilities are added up over the territory, and corrected by their errors at the sampled "
            "points.",
            "Les probabilités de la carte sont sommées sur le territoire, puis corrigées de leurs erreurs aux points "
            "de l'échantillon.",
        ),
    ),
    "map-assisted": Method(
        "assisté par la carte",
        both(
            "A zone's map is corrected by what each map class proved to be, then by the zone's own points.",
            "La carte d'une zone est corrigée d'après ce qui a été observé dans chacune de ses classes, puis par les "
            "points de la zone.",
        ),
    ),
    "fay-herriot": Method(
        "Fay-Herriot",
        both(
            "A zone's own points are combined with what the map predicts for it. The error is the model's, and holds "
            "on average over zones.",
            "Les points d'une zone sont combinés à ce que la carte y prédit. L'erreur est celle du modèle, et vaut en "
            "moyenne sur les zones.",
        ),
    ),
    "battese-harter-fuller": Method(
        "Battese-Harter-Fuller",
        both(
            "A zone's own segments are combined with what the map predicts for it. The error is the model's, and "
            "holds on average over zones.",
            "Les segments d'une zone sont combinés à ce que la carte y prédit. L'erreur est celle du modèle, et vaut "
            "en moyenne sur les zones.",
        ),
    ),
    "panel, stratified": Method("panel stratifié", _PANEL),
    "panel, cluster": Method("panel par grappes", _PANEL),
    "panel, stratified, unconfirmed": Method("panel stratifié, non confirmé", _UNCONFIRMED),
    "panel, cluster, unconfirmed": Method("panel par grappes, non confirmé", _UNCONFIRMED),
    "combined-ratio": Method(
        "ratio combiné",
        both(
            "What the imagery shows is multiplied by the ratio of what was observed to what it shows on the sampled "
            "plots.",
            "Ce que montre l'imagerie est multiplié par le rapport, sur les placettes de l'échantillon, entre ce qui "
            "a été observé et ce qu'elle montre.",
        ),
    ),
    "ratio-assisted": Method(
        "assisté par le ratio",
        both(
            "A zone's detections are multiplied by the territory's ratio, then corrected by the zone's own plots.",
            "Les détections d'une zone sont multipliées par le ratio du territoire, puis corrigées par les placettes "
            "de la zone.",
        ),
    ),
    "ratio-synthetic": Method(
        "synthétique par le ratio",
        both(
            "What was observed on a zone's own plots is added to what the imagery predicts for the rest of it, at the "
            "territory's ratio. The error is the model's, and holds on average over zones.",
            "Aux observations des placettes d'une zone s'ajoute ce que l'imagerie prédit pour le reste, au ratio du "
            "territoire. L'erreur est celle du modèle, et vaut en moyenne sur les zones.",
        ),
    ),
    "difference": Method(
        "par différence",
        both(
            "The detections are corrected by their errors on the sampled plots.",
            "Les détections sont corrigées de leurs erreurs sur les placettes de l'échantillon.",
        ),
    ),
    "ratio of estimates": Method(
        "rapport d'estimations",
        both(
            "The estimate of the trees is divided by that of the area.",
            "L'estimation du nombre d'arbres est divisée par celle de la superficie.",
        ),
    ),
    "expansion": Method(
        "extrapolation",
        both(
            "Each counted plot stands for an equal part of its stratum.",
            "Chaque placette comptée représente une part égale de sa strate.",
        ),
    ),
    "chained": Method(
        "chaîné",
        both(
            "The areas published at the last labelling, plus the net change measured since on the same points.",
            "Les superficies publiées à la dernière observation, plus le solde mesuré depuis sur les mêmes points.",
        ),
    ),
    "two-phase": Method(
        "en deux phases",
        both(
            "The interpreted classes are corrected by what they proved to be at the points visited in the field.",
            "Les classes photo-interprétées sont corrigées d'après les points visités sur le terrain.",
        ),
    ),
    "three-year average": Method(
        "moyenne sur trois ans",
        both(
            "The mean of three years' estimates, each from its own third of the sample.",
            "La moyenne des estimations de trois années, chacune issue de son tiers de l'échantillon.",
        ),
    ),
    "alerts": Method(
        "alertes",
        both(
            "Each point drawn among the alerts stands for an equal part of those of its month.",
            "Chaque point tiré parmi les alertes représente une part égale de celles de son mois.",
        ),
    ),
    "nowcast": Method(
        "estimation avancée",
        both(
            "The estimate of the last labelled month, plus the part of the mapped change that samples have shown to "
            "be real. The error grows with the time since.",
            "L'estimation du dernier mois observé, plus la part des changements de la carte que les échantillons ont "
            "confirmée. L'erreur croît avec le temps écoulé.",
        ),
    ),
    "backcast": Method(
        "rétropolation",
        both(
            "The estimate of the first labelled month, carried backwards by the part of the mapped change that "
            "samples have shown to be real. The error grows with the time until then.",
            "L'estimation du premier mois observé, rétropolée selon la part des changements de la carte que les "
            "échantillons ont confirmée. L'erreur croît avec l'éloignement.",
        ),
    ),
    "sum of territories": Method(
        "somme de territoires",
        both(
            "The territories' published figures are added up. Their samples are independent, so their variances add "
            "up too; the model's error in nowcasts is taken to be common to them all.",
            "Les chiffres publiés par les territoires sont additionnés. Leurs échantillons étant indépendants, leurs "
            "variances s'additionnent ; l'erreur de modèle des estimations avancées leur est supposée commune.",
        ),
    ),
    "weighted mean of territories": Method(
        "moyenne pondérée de territoires",
        both(
            "Each territory's ratio is weighted by its denominator.",
            "Le ratio de chaque territoire est pondéré par son dénominateur.",
        ),
    ),
    "map count": Method(
        "comptage sur la carte",
        both(
            "What the model's output adds up to. It is biased by the model's errors, by an unknown amount.",
            "La somme des résultats du modèle. Les erreurs de celui-ci lui donnent un biais d'ampleur inconnue.",
        ),
    ),
}
