"""Every edge of a graph file is read, with its own direction, kind and end time."""

import random
import shlex

import networkx as nx
import pytest
from support.examples import summarize_rows
from support.frames import get_rows

import circlenet
from circlenet.inputs.formats import xml_graphs


def build_graphml(body, keys="", direction="directed"):
    return f'<graphml>{keys}<graph edgedefault="{direction}">{body}</graph></graphml>'


def build_gexf(edges, nodes="", declarations=""):
    return (
        f'<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed">{declarations}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


def build_edge(source, target, attributes="", children=""):
    return f'<edge source="{source}" target="{target}" {attributes}>{children}</edge>'


AL_TO_BO = build_edge("al", "bo")
ISOLATED_NODE = '<node id="di"/>'
PAJEK_VERTICES = "*Vertices 4\n1 al\n2 bo\n3 cy\n4 di\n"
GML_NODES = 'node [ id 1 label "al" ] node [ id 2 label "bo" ] node [ id 3 label "cy" ]'

# Each file, and each person's expected follower count.
READABLE_FILES = {
    "GraphML with a nested graph that has its own direction": (
        build_graphml(
            f'<node id="team"><graph edgedefault="undirected">{build_edge("bo", "cy")}</graph>'
            f"</node>{AL_TO_BO}"
        ),
        "bo:2 cy:1 al:0 team:0",
    ),
    "GraphML with two graphs": (
        f'<graphml><graph edgedefault="directed">{AL_TO_BO}</graph>'
        f'<graph edgedefault="undirected">{build_edge("cy", "di")}</graph></graphml>',
        "bo:1 cy:1 di:1 al:0",
    ),
    "GraphML with one undirected edge after many": (
        build_graphml(AL_TO_BO * 1100 + build_edge("cy", "di", 'directed="false"')),
        "bo:1 cy:1 di:1 al:0",
    ),
    "GraphML with a prefix, in UTF-16": (
        '<?xml version="1.0" encoding="UTF-16"?><g:graphml xmlns:g="urn:other">'
        '<g:graph edgedefault="directed"><g:edge source="é" target="bo"/></g:graph>'
        "</g:graphml>".encode("utf-16"),
        "bo:1 é:0",
    ),
    "GraphML with a vector, an undeclared key and foreign XML": (
        build_graphml(
            '<node id="al"><data key="p">0x1p+0, 2</data><data key="labels">:User</data>'
            f'<data key="x"><y:Shape>{build_edge("x", "y")}</y:Shape></data></node>{AL_TO_BO}',
            keys='<key id="p" for="node" attr.name="_pos" attr.type="vector_float"/>',
        ),
        "bo:1 al:0",
    ),
    "GraphML with one kind and an isolated node": (
        build_graphml(ISOLATED_NODE + build_edge("al", "bo", 'label="FOLLOWS"')),
        "bo:1 al:0 di:0",
    ),
    "GraphML with one status and an isolated node": (
        build_graphml(ISOLATED_NODE + build_edge("al", "bo", "", '<data key="status">ok</data>')),
        "bo:1 al:0 di:0",
    ),
    "GraphML without edges": (build_graphml(ISOLATED_NODE), "di:0"),
    "GEXF with a type on each edge": (
        build_gexf(
            AL_TO_BO
            + build_edge("bo", "cy", 'type="undirected"')
            + build_edge("cy", "di", 'type="mutual"')
        ),
        "bo:2 cy:2 di:1 al:0",
    ),
    "GEXF with nested nodes and edges": (
        build_gexf(
            AL_TO_BO,
            f'<node id="team"><nodes>{ISOLATED_NODE}</nodes>'
            f"<edges>{build_edge('cy', 'bo')}</edges></node>",
        ),
        "bo:2 al:0 cy:0 di:0 team:0",
    ),
    "GEXF whose edges start again and do not end": (
        build_gexf(
            build_edge("al", "bo", "", '<spells><spell start="7"/><spell end="5"/></spells>')
            + build_edge("cy", "bo", 'intervals="&lt;[2, 3]; [4, Infinity]&gt;"')
            + build_edge("di", "bo", 'start="2" end="INF"')
        ),
        "bo:3 al:0 cy:0 di:0",
    ),
    "GML with underscores, comments, nested lists and references": (
        'graph [ directed 1 # [ a comment\n node [ id 1 _pos "1, 2" label "Zo&#233; [#1]" ]'
        ' node [ id 2 label "bo" graphics [ id 9 label "x" ] ] edge [ source 2 target 1 ] ]',
        "Zoé [#1]:1 bo:0",
    ),
    "GML with a direction on each edge": (
        f"graph [ {GML_NODES} edge [ source 3 target 1 directed 1 ] edge [ source 1 target 2 ] ]",
        "al:2 bo:1 cy:0",
    ),
    "GML with two graphs": (
        "graph [ directed 1 node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]"
        " graph [ node [ id 3 ] node [ id 4 ] edge [ source 3 target 4 ] ]",
        "2:1 3:1 4:1 1:0",
    ),
    "a Pajek project with a title and a partition above its network": (
        f"Our club\n*Partition p\n*Vertices 4\n1\n1\n2\n2\n*Network n\n{PAJEK_VERTICES}"
        "*Arcs\n1 2 1 [1-3,5-*]\n*Vector v\n*Vertices 4\n1\n2\n3\n4\n",
        "bo:1 al:0 cy:0 di:0",
    ),
    "Pajek without edges": ("*Vertices 2\n", "1:0 2:0"),
    "dynamic KONECT out of order": (
        "% asym dynamic\n1 2 -1 100\n1 2 +1 20\n3 2 +1 30\n3 2 -1 40\n3 2 +1 50\n",
        "2:1 1:0 3:0",
    ),
    "undirected dynamic KONECT": ("% sym dynamic\n1 2 +1\n2 3 +1\n2 1 -1\n", "2:1 3:1 1:0"),
}


@pytest.mark.parametrize("case", READABLE_FILES)
def test_each_edge_is_read_with_its_direction(cli, write, case):
    content, expected = READABLE_FILES[case]
    status, out, err = cli("followers", write("graph", content))
    assert (status, summarize_rows(out, "id", "followers")) == (0, expected), err


def build_gexf_with_second_edge(attributes="", children="", **parts):
    return build_gexf(AL_TO_BO + build_edge("cy", "bo", attributes, children), **parts)


# In each, Al follows Bo, and the edge from Cy to Bo is not a live follow.
FILES_WITH_OTHER_EDGES = {
    "a GraphML default for every element": build_graphml(
        build_edge("al", "bo", "", '<data key="s">accepted</data>') + build_edge("cy", "bo"),
        keys='<key id="s" attr.name="request_status"><default>pending</default></key>',
    ),
    "a negative weight from graph-tool": build_graphml(
        build_edge("al", "bo", "", '<data key="w">0x1p+1</data>')
        + build_edge("cy", "bo", "", '<data key="w">-0x1.8p+0</data>'),
        keys='<key id="w" for="edge" attr.name="weight" attr.type="float"/>',
    ),
    "a Neo4j label": build_graphml(
        build_edge("al", "bo", 'label="FOLLOWS"') + build_edge("cy", "bo", 'label="REVIEWED"')
    ),
    "a TinkerPop label": build_graphml(
        build_edge("al", "bo", "", '<data key="labelE">knows</data>')
        + build_edge("cy", "bo", "", '<data key="labelE">created</data>')
    ),
    "a GEXF kind": build_gexf(
        build_edge("al", "bo", 'kind="friend"') + build_edge("cy", "bo", 'kind="enemy"')
    ),
    "a GEXF default": build_gexf(
        AL_TO_BO + build_edge("cy", "bo", "", '<attvalue for="0" value="false"/>'),
        declarations='<attributes class="edge"><attribute id="0" title="accepted">'
        "<default>true</default></attribute></attributes>",
    ),
    "a GEXF end": build_gexf_with_second_edge('start="2020-01-01" end="2021-01-01"'),
    "a GEXF open end": build_gexf_with_second_edge('endopen="2021.0"'),
    "GEXF spells": build_gexf_with_second_edge(
        children='<spells><spell start="2" end="3"/><spell start="5" end="10"/></spells>'
    ),
    "GEXF intervals": build_gexf_with_second_edge('intervals="&lt;[2, 3]; [5, 10]&gt;"'),
    "a GEXF node that ends": build_gexf_with_second_edge(nodes='<node id="cy" end="2021"/>'),
    "Pajek relations": f'{PAJEK_VERTICES}*Arcs :1 "follows"\n1 2\n*Arcslist :2 "blocked"\n3 2\n',
    "Pajek relations on each line": (
        f'{PAJEK_VERTICES}*Arcs :1 "friend"\n*Arcs :2 "foe"\n*Arcs\n1: 1 2\n2: 3 2\n'
    ),
    "a Pajek vertex that ends": "*Vertices 3\n1 al\n2 bo [1-*]\n3 cy [1-4]\n*Arcs\n1 2\n3 2\n",
    "Pajek times": f"{PAJEK_VERTICES}*Arcs\n1 2 1 [2-*]\n3 2 1 [2-4, 7]\n",
}


@pytest.mark.parametrize("case", FILES_WITH_OTHER_EDGES)
def test_edge_of_other_kind_or_past_its_end_needs_the_offered_filter(cli, write, case):
    status, out, err = cli("followers", write("graph", FILES_WITH_OTHER_EDGES[case]))
    assert (status, out) == (1, "")
    offered_line = next(line for line in err.splitlines() if "--where" in line)
    status, out, err = cli(
        "followers", "graph", *shlex.split(offered_line[offered_line.index("--where") :])
    )
    assert status == 0, err
    assert summarize_rows(out, "id", "followers").startswith("bo:1 al:0 cy:0")


def test_end_time_is_the_latest_of_the_spells(cli, write):
    write("graph", FILES_WITH_OTHER_EDGES["GEXF spells"])
    _, out, _ = cli("followers", "graph", "--where", "valid_to=10", "--where", "valid_to=")
    assert summarize_rows(out, "id", "followers") == "bo:2 al:0 cy:0"


def test_yed_label_is_the_nickname(cli, write):
    shape = (
        "<y:ShapeNode><y:NodeLabel>Bo B<y:LabelModel> </y:LabelModel></y:NodeLabel></y:ShapeNode>"
    )
    write("graph", build_graphml(f'<node id="bo"><data key="d6">{shape}</data></node>{AL_TO_BO}'))
    assert summarize_rows(cli("followers", "graph").out, "id", "nickname") == "bo:Bo B al:"


@pytest.mark.parametrize("write_graph", [nx.write_graphml, nx.write_gexf, nx.write_gml])
@pytest.mark.parametrize("graph_class", [nx.MultiDiGraph, nx.Graph])
def test_random_graph_matches_networkx(write, monkeypatch, write_graph, graph_class):
    monkeypatch.setattr(xml_graphs, "_CHUNK_BYTES", 101)
    generator = random.Random(5)
    names = [f"{generator.choice(['é', 'a b', '<&>', 'q"q', '#', '['])}{i}" for i in range(40)]
    graph = graph_class()
    for name in names:
        graph.add_node(name, **generator.choice([{}, {"hobby": "go"}, {"hobby": "tea & go"}]))
    for _ in range(60):
        graph.add_edge(*generator.sample(names, 2), weight=generator.choice([2, 2.5]))
    write_graph(graph, "graph")

    with circlenet.load("graph") as network:
        counts = {name: count for name, _, count in get_rows(network.followers())}
        assert counts == dict(nx.DiGraph(graph).in_degree)
        hobbies = list(nx.get_node_attributes(graph, "hobby").values())
        assert dict(get_rows(network.hobbies())) == {name: hobbies.count(name) for name in hobbies}
